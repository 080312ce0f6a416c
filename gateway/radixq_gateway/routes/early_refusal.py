"""Refusing a key that is at its rate limit or out of budget before its large body is read."""

import asyncio
from contextlib import suppress

from fastapi import Request, Response
from sqlalchemy import Connection
from starlette.types import Receive, Scope, Send

from radixq_gateway.auth.keyring import Caller
from radixq_gateway.http import errors
from radixq_gateway.http.body import may_be_large
from radixq_gateway.jobs import rate_limits
from radixq_gateway.jobs.idempotency import idempotency_key
from radixq_gateway.routes.context import caller_of, gateway_of
from radixq_shared.errors import RequestError
from radixq_shared.jobs import OUT_OF_BUDGET
from radixq_shared.store.jobs import records
from radixq_shared.store.tenants import budgets, spending
from radixq_shared.store.tenants.tenants import Quota

LINGER_SECONDS = 30


async def early_refusal(request: Request) -> Response | None:
    """A small body costs less than the query, so its key is checked only with its job's commit."""
    caller = caller_of(request)
    if not may_be_large(request) or (caller.quota == Quota() and not caller.has_budget):
        return None
    refusal = await gateway_of(request).store.read(_refusal, caller, idempotency_key(request))
    return _Lingering(await errors.handle(request, refusal)) if refusal else None


def _refusal(connection: Connection, caller: Caller, key: str | None) -> RequestError | None:
    refusal = None
    if caller.has_budget and budgets.is_spent(connection, caller.tenant):
        refusal = RequestError.from_failure(OUT_OF_BUDGET)
    elif caller.quota != Quota():
        refusal = rate_limits.refusal(caller.quota, spending.read(connection, caller.tenant))
    # A repeat makes no job. It is looked for last, as its first copy may have just used the limit.
    if refusal and key and records.is_idempotency_key_used(connection, caller.tenant, key):
        return None
    return refusal


class _Lingering(Response):
    """Sends an answer whole, and then drops the request's body as it comes.

    Most clients read nothing until they have sent it all. If the connection closed before that,
    they would report a broken pipe.
    """

    def __init__(self, answer: Response) -> None:
        super().__init__(answer.body, answer.status_code, answer.headers)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        status, headers = self.status_code, self.raw_headers
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": self.body, "more_body": True})
        with suppress(TimeoutError):
            async with asyncio.timeout(LINGER_SECONDS):
                while (await receive()).get("more_body"):
                    pass
        await send({"type": "http.response.body"})
