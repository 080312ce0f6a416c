"""The Idempotency-Key header, by which a client repeats a request without running it twice."""

import asyncio
import hashlib
from dataclasses import dataclass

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


def key_reused(first_id: str) -> RequestError:
    message = (
        f"This Idempotency-Key was first sent with a different request, which made {first_id}. "
        "Use a new key for a new request."
    )
    return RequestError(message, code="idempotency_key_reused", status=422, param="Idempotency-Key")


def _digest(path: str, body: BaseModel) -> str:
    fields = body.model_dump(mode="json", by_alias=True, exclude_unset=True)
    return hashlib.sha256(msgspec.json.encode([path, fields], order="sorted")).hexdigest()
