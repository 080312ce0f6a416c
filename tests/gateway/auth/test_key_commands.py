"""What `radixq keys` does to who can see and spend what."""

import json
from datetime import timedelta

import pytest
import typer

from radixq_shared.errors import CommandError
from radixq_shared.store import schema
from radixq_shared.store.jobs import lifecycle
from radixq_shared.store.sql.clock import now
from radixq_shared.store.tenants import webhooks
from tests.support.local_gateways import local_gateway


@pytest.fixture
async def server(db, store, database_url):
    db.heartbeat("w")
    async with local_gateway(store, database_url) as server:
        yield server


async def listed(server, name):
    rows = json.loads((await server.radixq("keys", "list", "--format", "json")).stdout)
    return next(row for row in rows if row["name"] == name)


async def limits(server, name):
    row = await listed(server, name)
    return row["requests_per_minute"], row["tokens_per_minute"], row["max_in_flight"]


def tenant_of(db, job):
    [(tenant,)] = db.sql(f"SELECT tenant FROM jobs WHERE id = '{job.json()['id']}'")
    return tenant


async def test_a_new_key_inherits_nothing_from_a_revoked_key_of_its_name(server, db):
    old = await server.secret_from("keys", "create", "ann")
    paths = await server.store_everything(old)
    first = await server.submit(old, **{"idempotency-key": "1"})
    db(lifecycle.cancel, first.json()["id"])
    db(lambda c: c.execute(schema.jobs.update().values(prompt_tokens=10**6)))
    await server.radixq("keys", "revoke", "ann")

    flags = ["--requests-per-minute", 1, "--tokens-per-minute", 1000, "--max-in-flight", 1]
    new = await server.secret_from("keys", "create", "ann", *flags)
    for path in paths:
        assert await server.status(path, new) == 404, path
        assert (await server.get(path.rpartition("/")[0], new)).json()["data"] == [], path
    second = await server.submit(new, **{"idempotency-key": "1"})
    assert second.status_code == 202
    assert second.json()["id"] != first.json()["id"]
    assert tenant_of(db, second) != tenant_of(db, first)  # workers keep a prefix cache for each
    for job, deliveries in ((second, 0), (first, 1)):
        db(webhooks.announce, tenant_of(db, job), "batch.expired", "batch")
        assert len(db.sql("SELECT id FROM webhook_deliveries")) == deliveries


async def test_a_revoked_keys_data_can_be_had_back_after_its_name_was_reused(server):
    jobs_of_owners = []
    for _ in range(3):
        created = await server.radixq("keys", "create", "ann")
        jobs_of_owners.append((await server.submit(created.stdout.strip())).json()["id"])
        await server.radixq("keys", "revoke", "ann")
    assert "radixq keys rotate ann~2" in created.stderr
    for name, job in zip(("ann~1", "ann~2", "ann"), jobs_of_owners, strict=True):
        key = await server.secret_from("keys", "rotate", name)
        assert [each["id"] for each in (await server.get("/v1/jobs", key)).json()["data"]] == [job]


async def test_rotation_keeps_data_role_limits_and_spending(server):
    old = await server.secret_from("keys", "create", "ann", "--requests-per-minute", 1)
    paths = await server.store_everything(old)
    new = await server.secret_from("keys", "rotate", "ann")
    assert [await server.status(path, new) for path in paths] == [200] * 4
    assert [await server.status(path, old) for path in paths] == [401] * 4
    assert (await server.submit(new)).status_code == 429
    assert await server.status("/metrics", new) == 403

    for role, status in (("admin", 200), ("metrics", 403)):
        await server.radixq("keys", "create", role, f"--{role}")
        key = await server.secret_from("keys", "rotate", role)
        assert await server.status("/metrics", key) == 200
        assert await server.status(paths[0], key) == status
    with pytest.raises(CommandError, match="no key 'bob'"):
        await server.radixq("keys", "rotate", "bob")


async def test_the_old_key_works_until_the_overlap_ends(server, db):
    async def working(*secrets):
        await server.gateway.keyring.refresh()
        return [await server.status("/v1/jobs", secret) == 200 for secret in secrets]

    def after(seconds):
        query = schema.api_keys.select().where(schema.api_keys.c.overlap_ends_at > now(seconds))
        return bool(db(lambda connection: connection.execute(query).all()))

    first = await server.secret_from("keys", "create", "ann")
    second = await server.secret_from("keys", "rotate", "ann", "--overlap", "1h")
    assert await working(first, second) == [True, True]
    assert (after(3000), after(3601)) == (True, False)
    db(lambda c: c.execute(schema.api_keys.update().values(overlap_ends_at=now(-1))))
    assert await working(first, second) == [False, True]
    assert (await listed(server, "ann"))["overlap_ends_at"] is None

    third = await server.secret_from("keys", "rotate", "ann", "--overlap", "1h")
    fourth = await server.secret_from("keys", "rotate", "ann")
    assert await working(second, third, fourth) == [False, False, True]


async def test_a_leaked_key_never_works_again_but_its_owner_gets_the_data_back(server):
    first = await server.secret_from("keys", "create", "ann")
    [path, *_] = await server.store_everything(first)
    second = await server.secret_from("keys", "rotate", "ann", "--overlap", "1h")
    await server.radixq("keys", "revoke", "ann")
    assert [await server.status(path, key) for key in (first, second)] == [401, 401]
    with pytest.raises(CommandError, match="leave --overlap out"):
        await server.radixq("keys", "rotate", "ann", "--overlap", "1h")
    third = await server.secret_from("keys", "rotate", "ann")
    assert [await server.status(path, key) for key in (first, second, third)] == [401, 401, 200]


async def test_one_limit_changes_and_the_others_stay(server):
    flags = ["--requests-per-minute", 9, "--tokens-per-minute", 9000]
    key = await server.secret_from("keys", "create", "ann", *flags)
    await server.radixq("keys", "limit", "ann", "--max-in-flight", 1, RADIXQ_TOKENS_PER_MINUTE="5")
    assert await limits(server, "ann") == (9, 9000, 1)
    assert [(await server.submit(key)).status_code for _ in range(2)] == [202, 429]
    await server.radixq("keys", "limit", "ann", "--max-in-flight", "None")
    assert (await server.submit(key)).status_code == 202

    for wrong in ([], *(["--max-in-flight", text] for text in ("0", "many", "", 2**63))):
        with pytest.raises(CommandError, match="`none` to lift"):
            await server.radixq("keys", "limit", "ann", *wrong)
    assert await limits(server, "ann") == (9, 9000, None)


async def test_the_environment_gives_no_key_a_role(server):
    key = await server.secret_from("keys", "create", "ann", RADIXQ_ADMIN="1", RADIXQ_METRICS="1")
    assert await server.status("/console/api/requests", key) == 403
    assert await server.status("/v1/jobs", key) == 200


def test_durations_as_people_type_them():
    from radixq.durations import parse_duration

    for text in ("90m", "1.5h", "1h30m", " 1 Hour 30 min ", "5400s"):
        assert parse_duration(text) == timedelta(minutes=90)
    for text in ("90", "", "-1h", "1h30", "1 month", "1,5h", "9" * 400 + "d"):
        with pytest.raises(typer.BadParameter):
            parse_duration(text)
