"""A gateway on a real socket in the test's own process, whose worker the test plays."""

import asyncio
from contextlib import asynccontextmanager, closing

import httpx2

from radixq.roles.addresses import gateway_url
from radixq_gateway import server
from radixq_gateway.dialects.registry import DIALECTS
from radixq_shared import messages
from radixq_shared.broker import MemoryBroker
from radixq_shared.deltas import Delta
from radixq_shared.jobs import Choice, Outcome, Status, Usage
from radixq_shared.messages import Checkpointed, Ended, Events, Progress, Work
from radixq_shared.settings import GatewaySettings, RequestLimits
from radixq_shared.store.jobs import checkpoints, lifecycle
from tests.support.servers import eventually

_CHAT = {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 8}
_BODIES = {
    "/v1/chat/completions": _CHAT,
    "/v1/completions": {"model": "m", "prompt": "Hi"},
    "/v1/messages": _CHAT,
    "/v1/responses": {"model": "m", "input": "Hi"},
    "/generate": {"text": "Hi"},
}
# A request for each endpoint that can stream.
STREAMS = {
    path: _BODIES[path] | {"stream": True}
    for path, endpoint in DIALECTS.endpoints.items()
    if endpoint.event_schema
}


class Listening:
    def __init__(self, db, gateway, url, http):
        self.db, self.gateway, self.url, self.http = db, gateway, url, http

    async def claim(self, count=1):
        """Wait for this many queued jobs, and start them."""
        query = "SELECT id, dispatch FROM jobs WHERE status = 'queued'"
        await asyncio.to_thread(eventually, lambda: len(self.db.sql(query)) == count)
        return [self.db(lifecycle.claim, Work(*row), "w") for row in self.db.sql(query)]

    def say(self, claim, offset, text):
        """One token, in the ways that reach plain and resumable streams."""
        delta = Delta(0, offset, [offset], text, usage=None if offset else Usage(1))
        attempt = claim.job_id, claim.attempt
        self.db(checkpoints.write, *attempt, offset, [delta])
        self._send(Progress(*attempt, delta), Checkpointed(claim.job_id, offset, [delta]))

    def complete(self, claim, *texts):
        """`texts` are all the tokens, including those that were said."""
        choice = Choice("".join(texts), [*range(len(texts))], None, "stop")
        self.end(claim, Outcome(Status.COMPLETED, [choice], Usage(1, len(texts))))

    def end(self, claim, outcome):
        assert self.db(lifecycle.finish, claim, outcome)
        self._send(Ended(claim.job_id, outcome))

    def _send(self, *events):
        self.gateway.broker.send(self.gateway.feeds.inbox, messages.encode(Events(list(events))))


@asynccontextmanager
async def listening(db, store, **settings):
    settings, limits = GatewaySettings(port=0, **settings), RequestLimits(allow_private_urls=True)
    with closing(server.listen(settings)) as listener:
        async with server.running_gateway(listener, settings, limits, store, MemoryBroker()) as one:
            url = gateway_url(listener, settings)
            async with httpx2.AsyncClient(base_url=url, timeout=60) as http:
                yield Listening(db, one, url, http)


class Reader:
    """Reads a stream's bytes as the test asks for them."""

    def __init__(self, response):
        self.response, self.body = response, b""
        self._pieces = response.aiter_bytes()

    @classmethod
    async def open(cls, http, path, body=None, **headers):
        request = http.build_request("POST" if body else "GET", path, json=body, headers=headers)
        return cls(await http.send(request, stream=True))

    async def until(self, text):
        """Read until `text` has come, in bytes that were not read before."""
        start = len(self.body)
        while text.encode() not in self.body[start:]:
            self.body += await anext(self._pieces)

    async def rest(self):
        self.body += b"".join([piece async for piece in self._pieces])
        return self.body
