"""Teams and their keys, as commands and routes change them."""

import json
import time

import pytest

from radixq_gateway.tasks import webhook_delivery
from radixq_shared.errors import CommandError
from radixq_shared.store import schema
from radixq_shared.store.jobs import backlog
from radixq_shared.store.sql.clock import now
from radixq_shared.store.tenants import teams, webhooks
from tests.support.batches import line
from tests.support.credentials import admin_token, bearer
from tests.support.local_gateways import local_gateway
from tests.support.teams import refusal
from tests.support.webhooks import receiving

on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
HELLO = [{"role": "user", "content": "Hello"}]


async def expire_now(company, name):
    past = schema.api_keys.update().filter_by(name=name).values(expires_at=now(-1))
    company.db(lambda connection: connection.execute(past))
    await company.server.gateway.keyring.refresh()


def audit_log(db):
    rows = db.sql("SELECT actor, via, action, subject, details FROM audit_log ORDER BY id")
    return [(*row, json.loads(d) if isinstance(d, str) else d) for *row, d in rows]


async def test_a_teams_keys_share_its_data_and_limits(company):
    server = company.server
    first, other = await company.team("legal", requests_per_minute=1), await company.team("sales")
    second = await server.secret_from("keys", "create", "ann", "--team", "legal")
    for path in await server.store_everything(first):
        assert [await server.status(path, key) for key in (second, other)] == [200, 404]
    assert refusal(await server.submit(second)) == (429, "rate_limit_exceeded")
    await company.admin("/teams/legal", requests_per_minute=None)
    assert (await server.submit(second)).status_code == 202
    listed = await company.get("/admin/keys?team=legal")
    assert [key["name"] for key in listed["data"]] == ["ann", "legal-ci"]


async def test_commands_and_routes_make_the_same_changes_and_records(company, db):
    secrets = []
    for command in (
        "teams create a --models m,n --monthly-budget 1,200.50 --max-stored-bytes 1kB",
        "teams set a --max-in-flight 3 --models all",
        "keys create a1 --team a --expires 2200-01-01",
        "keys rotate a1",
        "keys expire a1 never",
        *(f"{verb} a1" for verb in ("keys suspend", "keys resume", "keys revoke")),
        *(f"teams {verb} a" for verb in ("suspend", "resume")),
    ):
        secrets.append(await company.server.secret_from(*command.split()))
    for path, body in (
        (
            "/teams",
            {
                "name": "b",
                "models": ["n", "m"],
                "monthly_budget": "1200.50",
                "max_stored_bytes": 1000,
            },
        ),
        ("/teams/b", {"max_in_flight": 3, "models": None}),
        ("/keys", {"name": "b1", "team": "b", "expires_at": 7258118400}),
        ("/keys/b1/rotate", {}),
        ("/keys/b1/expire", {"expires_at": None}),
        *((f"/keys/b1/{verb}", {}) for verb in ("suspend", "resume", "revoke")),
        *((f"/teams/b/{verb}", {}) for verb in ("suspend", "resume")),
    ):
        secrets.append((await company.admin(path, **body)).get("secret"))

    first, *entries = audit_log(db)
    assert first[:4] == ("(admin token)", "api", "key.create", "root")
    assert len(entries) == 20
    for by_command, by_route in zip(entries[:10], entries[10:], strict=True):
        assert (by_command[1], *by_route[:2]) == ("cli", "root", "api")
        assert by_command[2] == by_route[2]
        assert by_command[4] | {"team": ""} == by_route[4] | {"team": ""}
    secrets = [*filter(None, secrets)]
    assert len(secrets) == 4
    assert not any(secret[3:] in str(entries) for secret in secrets)
    a, b, _ = (await company.get("/admin/teams"))["data"]
    assert a | {"id": "", "name": ""} == b | {"id": "", "name": ""}
    assert (a["monthly_budget"], a["max_in_flight"], a["models"]) == ("1200.5", 3, None)


async def test_a_refused_change_leaves_nothing_behind(company, db):
    await company.team("legal")
    before = audit_log(db), await company.get("/admin/keys"), await company.get("/admin/teams")
    for path, body, status in (
        ("/teams", {"name": "legal"}, 409),
        ("/teams", {"name": "root"}, 409),
        ("/teams", {"name": "a b"}, 400),
        ("/teams", {"name": "new", "monthly_budgets": 5}, 400),
        *(("/teams/legal", {"monthly_budget": b}, 400) for b in (-1, "NaN", 1e-7, "1e30", "$5")),
        ("/teams/legal", {"models": ["a\0"]}, 400),
        ("/teams/legal", {"max_in_flight": 0}, 400),
        ("/teams/a%00", {}, 404),
        ("/keys", {"name": "legal"}, 409),
        ("/keys", {"name": "legal-ci", "team": "legal"}, 409),
        ("/keys", {"name": "new", "team": "\0"}, 404),
        ("/keys", {"name": "new", "team": "legal", "max_in_flight": 1}, 409),
        *(("/keys", {"name": "new", "expires_at": t}, 400) for t in (90, time.time_ns() // 10**6)),
        ("/keys/legal-ci/limit", {"max_in_flight": 1}, 409),
        ("/keys/a%00/revoke", {}, 404),
    ):
        assert (await company.post(f"/admin{path}", **body)).status_code == status, (path, body)
    after = audit_log(db), await company.get("/admin/keys"), await company.get("/admin/teams")
    assert after == before


@on_sqlite
async def test_a_command_names_what_is_wrong_with_a_value(company):
    for command, complaint in (
        ("teams create a --monthly-budget 1,50", "an amount such as"),
        ("teams create a --monthly-budget 0,500", "an amount such as"),
        ("teams create a --monthly-budget $5", "no currency sign"),
        ("teams create a --models ,", "separated by commas"),
        ("teams set root", "Give --models"),
        ("keys create a --expires 90", "such as 90d"),
        ("keys create a --expires 2001-01-01", "in the past"),
        ("keys create a --team nobody", "no team 'nobody'"),
    ):
        with pytest.raises(CommandError, match=complaint):
            await company.server.radixq(*command.split())


@on_sqlite
async def test_the_token_cannot_lock_its_holder_out(db, store, database_url):
    async with local_gateway(store, database_url) as server:
        headers = bearer(admin_token(db.database))
        response = await server.http.post("/admin/keys", json={"name": "ann"}, headers=headers)
        assert refusal(response) == (409, "conflict")
        assert await server.status("/admin/keys", admin_token(db.database)) == 200


@on_sqlite
async def test_a_key_without_a_team_has_one_that_gives_up_its_name_with_the_key(company):
    await company.admin("/keys", name="ann", max_in_flight=2)
    await company.admin("/keys/ann/limit", tokens_per_minute=7)
    await company.admin("/keys/ann/revoke")
    assert (await company.admin("/keys", name="ann"))["team"] == "ann"
    assert (await company.get("/admin/keys/ann~1"))["team"] == "ann~1"
    former = await company.get("/admin/teams/ann~1")
    assert (former["max_in_flight"], former["tokens_per_minute"]) == (2, 7)

    await company.admin("/keys", name="bob", team="ann")
    await company.admin("/keys/ann/revoke")
    assert refusal(await company.post("/admin/keys", name="ann")) == (409, "already_exists")


async def test_a_key_works_until_it_expires_and_while_it_is_not_suspended(company):
    server = company.server
    await company.team("legal")
    key = await server.secret_from("keys", "create", "ann", "--team", "legal", "--expires", "90d")
    left = (await company.get("/admin/keys/ann"))["expires_at"] - time.time()
    assert 89 < left / 86_400 <= 90
    for subject in ("/keys/ann", "/teams/legal"):
        await company.admin(f"{subject}/suspend")
        assert refusal(await server.submit(key)) == (401, "key_suspended")
        await company.admin(f"{subject}/resume")
        assert (await server.submit(key)).status_code == 202

    await expire_now(company, "ann")
    assert refusal(await server.submit(key)) == (401, "key_expired")
    with pytest.raises(CommandError, match="say when the new one expires"):
        await server.radixq("keys", "rotate", "ann")
    new = await server.secret_from("keys", "rotate", "ann", "--expires", "never")
    assert [(await server.submit(each)).status_code for each in (key, new)] == [401, 202]


async def test_batches_and_webhooks_wait_while_a_team_is_suspended_or_has_no_live_key(company, db):
    key, gateway = await company.team("legal"), company.server.gateway
    tenant = db(teams.find, "legal").id
    batch_id = (await company.start_batch(key, [line(str(n), "m") for n in range(200)])).json()[
        "id"
    ]
    await company.step(batch_id)

    with receiving() as receiver:
        db(webhooks.create, tenant, webhooks.Subscription("", receiver.url, ["batch.failed"]), 1)

        async def goes_on():
            db(webhooks.announce, tenant, "batch.failed", "b")
            [(id,)] = db.sql("SELECT id FROM webhook_deliveries WHERE failures = 0")
            is_sent = await webhook_delivery.deliver(gateway.store, gateway.outbound, id) is None
            has_lines_to_queue = any(load.held for load in db(backlog.census).values())
            assert is_sent == has_lines_to_queue
            return is_sent

        for stop, undo in (
            ("/teams/legal/suspend", "/teams/legal/resume"),
            ("/keys/legal-ci/suspend", "/keys/legal-ci/resume"),
            ("/keys/legal-ci/revoke", "/keys/legal-ci/rotate"),
        ):
            await company.admin(stop)
            assert not await goes_on()
            await company.admin(undo)
            assert await goes_on()
        await expire_now(company, "legal-ci")
        assert not await goes_on()
        await company.admin("/keys", name="another", team="legal")
        assert await goes_on()
        received = [receiver.received.get(timeout=30) for _ in range(4)]
    assert len(received) + receiver.received.qsize() == 4


@on_sqlite
async def test_a_model_that_a_team_may_not_use_does_not_exist_for_it(company, db):
    db.heartbeat("v", model="secret", aliases=["hidden"])
    db.heartbeat("w", aliases=["em"])
    key = await company.team("legal", models=["m", "planned"])
    assert {model["id"] for model in (await company.get("/v1/models", key))["data"]} == {"m", "em"}
    for name in ("secret", "hidden", "nothing", "planned"):
        responses = [
            await company.server.get(f"/v1/models/{name}", key),
            await company.server.get(f"/sglang/{name}/get_model_info", key),
            await company.post("/v1/chat/completions", key, model=name, messages=HELLO),
            await company.post("/v1/messages", key, model=name, messages=HELLO, max_tokens=1),
            await company.post("/v1/messages/count_tokens", key, model=name, messages=HELLO),
            await company.post("/v1/responses/input_tokens", key, model=name, input="Hello"),
            await company.post("/tokenize", key, model=name, prompt="Hello"),
            await company.post("/detokenize", key, model=name, tokens=[1]),
        ]
        assert [each.status_code for each in responses] == [404] * len(responses)
        assert name == "secret" or not any("secret" in each.text for each in responses)

    lines = [line(name, name) for name in ("secret", "em", "hidden", "nothing")]
    await company.step((await company.start_batch(key, lines)).json()["id"])
    codes = db.sql("SELECT error_code FROM batch_results ORDER BY line")
    assert [code for (code,) in codes] == ["model_not_found", None, *["model_not_found"] * 2]

    await company.admin("/teams/legal", models=["m"])
    assert (await company.get("/get_model_info", key))["served_model_name"] == "m"
