"""A gateway and the command line in the test's own process, on one database and with no worker."""

from contextlib import asynccontextmanager
from dataclasses import dataclass

import httpx2
from typer.testing import CliRunner

from radixq.main import app
from radixq_gateway.app import create_app
from radixq_gateway.gateway import Gateway
from radixq_shared.broker import MemoryBroker
from radixq_shared.settings import GatewaySettings, RequestLimits
from tests.support.credentials import bearer


@dataclass
class LocalGateway:
    gateway: Gateway
    http: httpx2.AsyncClient
    database_url: str

    async def radixq(self, *arguments, **environment):
        """Run a command, let the gateway see its change, and return what it printed."""
        arguments = [*map(str, arguments), "--database", self.database_url]
        result = CliRunner().invoke(app, arguments, env=environment, catch_exceptions=False)
        await self.gateway.keyring.refresh()
        return result

    async def secret_from(self, *arguments, **environment):
        result = await self.radixq(*arguments, **environment)
        assert result.exit_code == 0, result.output
        return result.stdout.strip()

    async def get(self, path, key):
        return await self.http.get(path, headers=bearer(key))

    async def status(self, path, key):
        return (await self.get(path, key)).status_code

    async def submit(self, key, **headers):
        """Queue a chat for the model `m`."""
        body = {"model": "m", "messages": [{"role": "user", "content": "A secret"}]}
        headers |= bearer(key) | {"prefer": "respond-async"}
        return await self.http.post("/v1/chat/completions", json=body, headers=headers)

    async def store_everything(self, key):
        """The paths of a new job, file, batch and webhook endpoint."""

        async def post(path, **body):
            response = await self.http.post(path, headers=bearer(key), **body)
            return response.raise_for_status().json()["id"]

        job = (await self.submit(key)).raise_for_status().json()["id"]
        file = await post("/v1/files", files={"file": b"{}"}, data={"purpose": "batch"})
        order = {"input_file_id": file, "endpoint": "/v1/responses", "completion_window": "24h"}
        batch = await post("/v1/batches", json=order)
        hook = {"name": "a", "url": "http://127.0.0.1/", "event_types": ["batch.expired"]}
        endpoint = await post("/v1/webhook_endpoints", json=hook)  # no task runs to call it
        return [
            f"/v1/jobs/{job}",
            f"/v1/files/{file}",
            f"/v1/batches/{batch}",
            f"/v1/webhook_endpoints/{endpoint}",
        ]


@asynccontextmanager
async def local_gateway(store, database_url, **settings):
    settings, limits = GatewaySettings(**settings), RequestLimits(allow_private_urls=True)
    async with Gateway.open(settings, limits, store, MemoryBroker(), True) as gateway:
        transport = httpx2.ASGITransport(create_app(gateway))
        async with httpx2.AsyncClient(transport=transport, base_url="http://localhost") as http:
            yield LocalGateway(gateway, http, database_url)
