"""Ids: a prefix, the time and 96 random bits. The time puts new rows at the end of an index."""

import re
import secrets
import time
from datetime import UTC, datetime, timedelta

_ID = re.compile(r"[a-z]{1,16}[-_](?P<microseconds>[0-9a-f]{13})[0-9a-f]{24}")


def new_id(prefix: str) -> str:
    return f"{prefix}{time.time_ns() // 1000:013x}{secrets.token_hex(12)}"


def id_from_digest(prefix: str, hex_digest: str) -> str:
    """An id that can be made again. It holds no time."""
    return prefix + hex_digest[:37]


def is_id(text: str) -> bool:
    """Nothing else is worth looking up, and PostgreSQL would refuse some of it."""
    return _ID.fullmatch(text) is not None


def created_at_of(id: str) -> datetime:
    match = _ID.fullmatch(id)
    assert match
    return datetime.fromtimestamp(0, UTC) + timedelta(microseconds=int(match["microseconds"], 16))
