"""An alias works wherever a model's name does."""

import pytest

from radixq_gateway.jobs import feeds
from radixq_shared.pools import by_any_name
from radixq_shared.store import workers
from radixq_shared.store.batch.batches import Stage
from radixq_shared.store.workers import WorkerState
from tests.support.batches import line
from tests.support.credentials import admin_token, bearer
from tests.support.in_process import InProcess

HELLO = [{"role": "user", "content": "Hello"}]


def meanings(db):
    models = db(workers.served_models).values()
    return {name: model.name for name, model in by_any_name(models).items()}


def test_an_own_name_wins_while_it_has_a_worker(db):
    db.heartbeat("w1", model="new", aliases=["old", "shared"])
    db.heartbeat("w2", model="old", aliases=["shared", "spare"])
    assert meanings(db) == {"new": "new", "old": "old", "shared": "new", "spare": "old"}
    db.heartbeat("w2", WorkerState.RESTARTING, model="old")
    assert meanings(db)["old"] == "old"
    db.heartbeat("w2", WorkerState.STOPPED, model="old")
    assert meanings(db)["old"] == "new"


def test_an_alias_lasts_until_workers_without_it_take_over(db):
    db.heartbeat("w1", WorkerState.STOPPED, aliases=["a"])
    assert meanings(db) == {"m": "m", "a": "m"}
    db.heartbeat("w2", aliases=["b"])
    db.heartbeat("w3", aliases=["c"])
    assert meanings(db) == {"m": "m", "b": "m", "c": "m"}


class TestRequests:
    @pytest.fixture
    def database_url(self, tmp_path):
        return f"sqlite:///{tmp_path / 'radixq.db'}"

    @pytest.fixture
    async def server(self, db, store, monkeypatch):
        monkeypatch.setattr(feeds, "FULL_POLL_SECONDS", 0)  # no worker tells the gateway of an end
        db.heartbeat("v", aliases=["a/1", "b"])
        async with InProcess.open(db, store) as server:
            server.http.headers.update(bearer(admin_token(db.database)))
            yield server

    async def test_the_list_has_the_name_and_then_its_aliases(self, server):
        listed = (await server.call("GET", "/models"))["data"]
        assert [model["id"] for model in listed] == ["m", "a/1", "b"]
        assert await server.call("GET", "/models/a/1") == listed[1]

    async def test_jobs_are_the_models_own(self, server, db):
        async def create(path, **body):
            return await server.answered(server.call("POST", path, json=body))

        chat = await create("/chat/completions", model="b", messages=HELLO)
        first = await create("/responses", model="m", input="Hi")
        then = await create("/responses", model="b", input="Hi", previous_response_id=first["id"])
        assert chat["model"] == then["model"] == "m"
        await server.advance(await server.create_batch([line("1", "a/1")]), Stage.RUNNING)
        assert db.sql("SELECT model, pool FROM jobs") == [("m", "m")] * 4
        assert len((await server.call("GET", "/jobs?model=b"))["data"]) == 3
        assert (await server.call("GET", "/chat/completions?model=b"))["first_id"] == chat["id"]

    async def test_a_repeat_may_use_another_of_the_models_names(self, server, db):
        async def submit(model, **fields):
            headers = {"idempotency-key": "k", "prefer": "respond-async"}
            body = {"model": model, "messages": HELLO, **fields}
            return await server.http.post("/v1/chat/completions", json=body, headers=headers)

        db.heartbeat("x", model="other")
        assert len({(await submit(name)).json()["id"] for name in ("b", "b", "m", "a/1")}) == 1
        assert (await submit("other")).status_code == 422
        assert (await submit("m", seed=1)).status_code == 422
