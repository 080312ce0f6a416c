"""How a route gets at its gateway, its caller, and the things that the caller may see."""

from collections.abc import Callable
from typing import TypeVar

from fastapi import Request
from sqlalchemy import Connection

from radixq_gateway.auth.keyring import Caller
from radixq_gateway.dialect import Dialects
from radixq_gateway.gateway import Gateway
from radixq_gateway.http.wrong_paths import diagnose
from radixq_shared.errors import RequestError
from radixq_shared.ids import is_id

T = TypeVar("T")


def gateway_of(request: Request) -> Gateway:
    gateway: Gateway = request.app.state.gateway
    return gateway


def dialects_of(request: Request) -> Dialects:
    dialects: Dialects = request.app.state.dialects
    return dialects


def caller_of(request: Request) -> Caller:
    caller: Caller = request.scope["user"]
    return caller


async def find(
    request: Request, kind: str, read: Callable[[Connection, str, str | None], T | None], id: str
) -> T:
    """Another tenant's id gets the same 404 as one that never existed."""
    store, tenant = gateway_of(request).store, caller_of(request).sees
    if is_id(id) and (found := await store.read(read, id, tenant)):
        return found
    # If a base URL is a whole endpoint, what its client adds is taken for an id.
    if not is_id(id) and (mistake := diagnose(request.app.state.routes, request.scope)):
        raise mistake.error
    raise not_found(kind, id)


def not_found(kind: str, id: str, problem: str = "is not stored") -> RequestError:
    return RequestError(f"The {kind} {id[:100]!r} {problem}.", code="not_found", status=404)
