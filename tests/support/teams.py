"""A local gateway whose teams an admin manages by route. The test takes the workers' place."""

import json
from contextlib import asynccontextmanager
from datetime import UTC, datetime

from radixq_gateway.dialects.openai.batches.task import BatchTask
from radixq_gateway.dialects.registry import DIALECTS
from radixq_shared.store.batch import batches
from radixq_shared.store.sql.clock import month_start
from tests.support.batches import CHAT, jsonl
from tests.support.credentials import admin_token, bearer
from tests.support.local_gateways import local_gateway


class Company:
    def __init__(self, db, server):
        self.db, self.server, self.key = db, server, admin_token(db.database)
        gateway = server.gateway
        self._task = BatchTask(gateway.store, gateway.limits, gateway.builder, DIALECTS)

    @classmethod
    @asynccontextmanager
    async def open(cls, db, store, database_url):
        db.heartbeat("w")
        async with local_gateway(store, database_url) as server:
            company = cls(db, server)
            company.key = (await company.admin("/keys", name="root", admin=True))["secret"]
            yield company

    async def post(self, path, key=None, /, **body):
        return await self.server.http.post(path, json=body, headers=bearer(key or self.key))

    async def get(self, path, key=None):
        return (await self.server.get(path, key or self.key)).raise_for_status().json()

    async def admin(self, path, /, **body):
        response = await self.post(f"/admin{path}", **body)
        assert response.status_code == 200, response.text
        return response.json()

    async def team(self, name, **settings):
        """Returns the secret of its one key, NAME-ci."""
        await self.admin("/teams", name=name, **settings)
        return (await self.admin("/keys", name=f"{name}-ci", team=name))["secret"]

    async def start_batch(self, key, lines):
        form = {"files": {"file": jsonl(lines)}, "data": {"purpose": "batch"}}
        file = (await self.server.http.post("/v1/files", headers=bearer(key), **form)).json()
        order = {"input_file_id": file["id"], "endpoint": CHAT, "completion_window": "24h"}
        return await self.post("/v1/batches", key, **order)

    async def step(self, batch_id):
        """Step a batch until it would wait, and return its stage."""
        while await self._task.step(batch_id) == 0:
            pass
        return self.db(batches.read, batch_id).stage

    async def errors_of(self, batch_id):
        file_id = (await self.get(f"/v1/batches/{batch_id}"))["error_file_id"]
        content = await self.server.get(f"/v1/files/{file_id}/content", self.key)
        return [json.loads(line)["response"] for line in content.text.splitlines()]


def refusal(response):
    return response.status_code, response.json()["error"]["code"]


def stop_the_month(monkeypatch, start=datetime(2020, 1, 1, tzinfo=UTC)):
    """In this process, the month began at `start` and does not end."""
    text = f"{start:%Y-%m-%d} 00:00:00.000000"
    for dialect, sql in {"sqlite": f"'{text}'", "postgresql": f"timestamptz '{text}Z'"}.items():
        monkeypatch.setitem(
            month_start._compiler_dispatcher.specs, dialect, lambda *_, sql=sql, **__: sql
        )
