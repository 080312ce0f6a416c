"""An in-process gateway with an admin's client, for tests of declared models."""

import asyncio
from contextlib import asynccontextmanager

from typer.testing import CliRunner

from radixq.main import app
from radixq_shared.store.workers import WorkerState
from tests.support.credentials import admin_token, bearer
from tests.support.in_process import InProcess
from tests.support.servers import eventually

HELLO = [{"role": "user", "content": "Hello"}]


class Platform(InProcess):
    @classmethod
    @asynccontextmanager
    async def open(cls, db, store):
        async with super().open(db, store) as platform:
            platform.http.headers.update(bearer(admin_token(db.database)))
            yield platform

    async def admin(self, path, **body):
        response = await self.http.post(f"/admin/models/{path}", json=body)
        assert response.is_success, response.text
        return response.json()

    async def radixq(self, *arguments):
        """Run `radixq models`, and let the gateway see its change."""
        url = self.db.database.url.render_as_string(hide_password=False)
        arguments = ["models", *arguments, "--database", url]
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        await self.gateway.fleet.refresh()
        return result.stdout

    async def start_worker(self, model, state=WorkerState.READY, **pool):
        self.db.heartbeat(pool.get("name", model), state, model, **pool)
        await self.gateway.fleet.refresh()

    async def stop_worker(self, model, **pool):
        await self.start_worker(model, WorkerState.STOPPED, **pool)

    def chat(self, model, headers=None, **fields):
        body = {"model": model, "messages": HELLO, **fields}
        return self.http.post("/v1/chat/completions", json=body, headers=headers)

    async def submit(self, model, **fields):
        response = await self.chat(model, {"prefer": "respond-async"}, **fields)
        return response.raise_for_status().json()["id"]

    async def listed(self):
        return {model["id"]: model for model in (await self.call("GET", "/models"))["data"]}

    async def until(self, query, rows):
        await until(lambda: self.db.sql(query) == rows)


async def until(condition):
    return await asyncio.to_thread(eventually, condition, 60)
