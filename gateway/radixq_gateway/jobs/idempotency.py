"""The Idempotency-Key header, by which a client repeats a request without running it twice."""

import asyncio
import hashlib
from dataclasses import dataclass
from weakref import WeakValueDictionary

import msgspec
from fastapi import Request
from pydantic import BaseModel

from radixq_shared.errors import RequestError


@dataclass(frozen=True)
class Idempotency:
    """Both are SHA-256 digests. `request` could confirm a guessed prompt, so it is content."""

    key: str
    request: str


async def read_idempotency(request: Request, body: BaseModel) -> Idempotency | None:
    """None without the header. The order of the body's fields, and nulls, make no difference."""
    if not (key := request.headers.get("idempotency-key")):
        return None
    digest = await asyncio.to_thread(_digest, request.url.path, body)
    return Idempotency(hashlib.sha256(key.encode()).hexdigest(), digest)


def key_reused() -> RequestError:
    """The error names no job, or anonymous callers could fetch each other's results by its id."""
    message = (
        "This Idempotency-Key was first sent with a different request. "
        "Use a new key for a new request."
    )
    return RequestError(message, code="idempotency_key_reused", status=422, param="Idempotency-Key")


class FirstCopies:
    """Copies of a request that arrive together wait until the first has been accepted or refused.

    So they fetch no images and take no place in a queue. Between gateways, SQL decides.
    """

    def __init__(self) -> None:
        self._locks: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()

    def turn(self, tenant: str, idempotency: Idempotency) -> asyncio.Lock:
        return self._locks.setdefault((tenant, idempotency.key), asyncio.Lock())


def _digest(path: str, body: BaseModel) -> str:
    # A warning would quote the request in the log.
    fields = body.model_dump(mode="json", by_alias=True, exclude_unset=True, warnings=False)
    return hashlib.sha256(msgspec.json.encode([path, fields], order="sorted")).hexdigest()
