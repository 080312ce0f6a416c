"""A gateway keeps nothing of the requests that it has answered, in Python's heap or outside it."""

import asyncio
import ctypes
import gc
import sys

import pytest

from tests.support.listening import STREAMS, listening

CHAT = "/v1/chat/completions"
AT_ONCE = 40


class _MallocInfo(ctypes.Structure):
    _fields_ = [
        ("_", ctypes.c_size_t * 7),
        ("in_use", ctypes.c_size_t),
        ("__", ctypes.c_size_t * 2),
    ]


def in_use():
    """Bytes from malloc, and Python's blocks. Resident memory would be too coarse a measure."""
    gc.collect()
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = _MallocInfo
    return mallinfo2().in_use, sys.getallocatedblocks()


# SQLite would be filling its page caches, of 2 MB for each connection.
@pytest.mark.slow
@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
async def test_short_requests_leave_nothing_behind(db, store):
    async with listening(db, store) as gateway:

        async def growth_in_a_round():
            db.heartbeat("w")
            before = in_use()
            bodies = (STREAMS[CHAT] | {"stream": bool(n % 2)} for n in range(AT_ONCE))
            posts = (gateway.http.post(CHAT, json=body) for body in bodies)
            answers = asyncio.gather(*(_status(post) for post in posts))
            for claim in await gateway.claim(AT_ONCE):
                gateway.complete(claim, "a")
            assert await answers == [200] * AT_ONCE
            return [
                (after - first) / AT_ONCE for first, after in zip(before, in_use(), strict=True)
            ]

        # A cache or a pool grows in some rounds, and a leak in all of them.
        rounds = [await growth_in_a_round() for _ in range(8)]
    num_bytes, num_blocks = map(min, zip(*rounds, strict=True))
    assert num_bytes < 500
    assert num_blocks < 5


async def _status(post):
    return (await post).status_code
