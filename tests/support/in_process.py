"""A gateway in the test's own process. The test steps the batches and takes the workers' place."""

import asyncio
import json
from contextlib import asynccontextmanager

import httpx2

from radixq_gateway.app import create_app
from radixq_gateway.dialects.openai.batches.task import BatchTask
from radixq_gateway.dialects.registry import DIALECTS
from radixq_gateway.gateway import Gateway
from radixq_shared.broker import MemoryBroker
from radixq_shared.messages import Work
from radixq_shared.settings import GatewaySettings, RequestLimits
from radixq_shared.store import schema
from radixq_shared.store.batch import batches
from radixq_shared.store.batch.batches import Stage
from radixq_shared.store.jobs import lifecycle
from tests.support.batches import CHAT, jsonl
from tests.support.stores import DONE


class InProcess:
    def __init__(self, db, gateway, http, dialects):
        self.db, self.gateway, self.store, self.http = db, gateway, gateway.store, http
        self.task = BatchTask(gateway.store, gateway.limits, gateway.builder, dialects)

    @classmethod
    @asynccontextmanager
    async def open(cls, db, store, dialects=DIALECTS, **limits):
        db.heartbeat("w")
        settings = GatewaySettings()
        async with Gateway.open(
            settings, RequestLimits(**limits), store, MemoryBroker(), True
        ) as gateway:
            transport = httpx2.ASGITransport(create_app(gateway, dialects))
            async with httpx2.AsyncClient(transport=transport, base_url="http://localhost") as http:
                yield cls(db, gateway, http, dialects)

    async def call(self, method, path, **options):
        return (await self.http.request(method, f"/v1{path}", **options)).raise_for_status().json()

    async def upload(self, data, name="requests.jsonl", **fields):
        form = {"files": {"file": (name, data)}, "data": {"purpose": "batch", **fields}}
        return (await self.call("POST", "/files", **form))["id"]

    async def create_batch(self, lines, **fields):
        wanted = {"input_file_id": await self.upload(jsonl(lines)), "endpoint": CHAT, **fields}
        return (await self.call("POST", "/batches", json=wanted))["id"]

    async def advance(self, batch_id, until=Stage.ENDED):
        """Step a batch to a stage, and return it as a client sees it."""
        for _ in range(200):
            if self.db(batches.read, batch_id).stage in (until, Stage.ENDED):
                return await self.call("GET", f"/batches/{batch_id}")
            await self.task.step(batch_id)
        raise AssertionError(f"the batch did not reach {until}")

    async def settle(self, batch_id):
        """Step a batch until it would wait."""
        while await self.task.step(batch_id) == 0:
            pass

    def claim(self, count):
        """Start the oldest queued jobs."""
        queued = schema.jobs.select().filter_by(status="queued").order_by("rank", "created_at")
        rows = self.db(lambda connection: connection.execute(queued.limit(count)).all())
        self.db(lifecycle.redispatch, schema.jobs.c.id.in_([row.id for row in rows]))
        fresh = schema.jobs.select().where(schema.jobs.c.id.in_([row.id for row in rows]))
        rows = self.db(lambda connection: connection.execute(fresh.order_by("rank")).all())
        return [self.db(lifecycle.claim, Work(row.id, row.dispatch), "w") for row in rows]

    def complete(self, count, outcome=DONE):
        claims = self.claim(count)
        assert all(self.db(lifecycle.finish, claim, outcome) for claim in claims)
        return [claim.job_id for claim in claims]

    async def answered(self, request, outcome=DONE):
        """Await a request that waits for its job, and give that job the outcome."""
        response = asyncio.ensure_future(request)
        while not response.done() and not self.complete(1, outcome):
            await asyncio.wait([response], timeout=0.005)
        return await response

    async def results(self, file_id):
        if file_id is None:
            return []
        response = (await self.http.get(f"/v1/files/{file_id}/content")).raise_for_status()
        return [json.loads(line) for line in response.content.splitlines()]
