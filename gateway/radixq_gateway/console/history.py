"""The buckets of activity that the charts draw.

A bucket that has settled is read again only if one of its jobs is retried.
"""

import asyncio
import time
from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from enum import StrEnum

from sqlalchemy import Connection

from radixq_shared.store import Store
from radixq_shared.store.reports import activity, retries
from radixq_shared.store.reports.activity import SETTLE_SECONDS, Activity

READING_SECONDS = 1.0  # for one call. What it leaves unread, the next one reads.
READS_PER_BUCKET = 15  # while it is open, so that a wide one is not read at every refresh


class Span(StrEnum):
    QUARTER_HOUR = "15m"
    HOUR = "1h"
    SIX_HOURS = "6h"
    DAY = "24h"


# A bucket's width in seconds, and how many there are.
_SHAPES = {
    Span.QUARTER_HOUR: (15, 60),
    Span.HOUR: (60, 60),
    Span.SIX_HOURS: (300, 72),
    Span.DAY: (900, 96),
}


@dataclass(frozen=True)
class Bucket:
    start: datetime
    seconds: float = 0  # that it covered when it was read
    activity: Activity | None = None
    stale_at: datetime | None = None  # never, once it has settled

    def is_current(self, now: datetime) -> bool:
        return self.activity is not None and (self.stale_at is None or now < self.stale_at)


class History:
    def __init__(self) -> None:
        self._known: defaultdict[Span, list[Bucket]] = defaultdict(list)
        self._read_at: dict[Span, datetime] = {}
        self._turns: defaultdict[Span, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def read(self, store: Store, span: Span, now: datetime) -> list[Bucket]:
        """Oldest first, up to the one that is open at `now`. The newest are read first."""
        width, count = _SHAPES[span]
        last = int(now.timestamp() // width)
        starts = [datetime.fromtimestamp(width * (last - back), UTC) for back in range(count)]
        async with self._turns[span]:
            known = {bucket.start: bucket for bucket in self._known[span]}
            since = self._read_at.get(span, now) - timedelta(seconds=SETTLE_SECONDS)
            for end in await store.browse(retries.undone_ends, since):
                start = datetime.fromtimestamp(end.timestamp() // width * width, UTC)
                if start in known:
                    known[start] = replace(known[start], stale_at=since)
            self._read_at[span] = now
            buckets = self._known[span] = [known.get(start) or Bucket(start) for start in starts]
            if not all(bucket.is_current(now) for bucket in buckets):
                buckets[:] = await store.browse(_refresh, buckets, timedelta(0, width), now)
            return buckets[::-1]


def _refresh(
    connection: Connection, buckets: list[Bucket], width: timedelta, now: datetime
) -> list[Bucket]:
    deadline = time.monotonic() + READING_SECONDS
    return [
        bucket
        if bucket.is_current(now) or time.monotonic() >= deadline
        else _read(connection, bucket.start, width, now)
        for bucket in buckets
    ]


def _read(connection: Connection, start: datetime, width: timedelta, now: datetime) -> Bucket:
    end = start + width
    found = activity.between(connection, start, end)
    settles_at = end + timedelta(seconds=SETTLE_SECONDS)
    stale_at = None if now >= settles_at else min(now + width / READS_PER_BUCKET, settles_at)
    return Bucket(start, (min(now, end) - start).total_seconds(), found, stale_at)
