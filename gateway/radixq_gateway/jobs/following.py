"""Waiting for detached jobs, which any gateway can do, since it needs only SQL."""

import asyncio
from collections import defaultdict
from contextlib import suppress

from sqlalchemy import Connection

from radixq_shared.deltas import Delta, Transcript
from radixq_shared.errors import RequestError
from radixq_shared.jobs import INTERRUPTED, Failure, Outcome
from radixq_shared.store import Store
from radixq_shared.store.jobs import checkpoints, lifecycle, records
from radixq_shared.store.jobs.records import StoredJob

POLL_SECONDS = 0.05
PURGED = Failure(410, "result_purged", "The result is no longer stored.")
SHUTTING_DOWN = Failure(503, "shutting_down", "The gateway is shutting down. The job goes on.")


class Watcher:
    """One query serves everyone who waits."""

    def __init__(self, store: Store) -> None:
        self.closing = False
        self._store = store
        self._waiting: defaultdict[str, set[asyncio.Event]] = defaultdict(set)

    async def wait(self, job_id: str, seconds: float | None) -> None:
        """Return when the job has ended, the time is up, or the gateway is stopping."""
        if self.closing:
            return
        ended = asyncio.Event()
        self._waiting[job_id].add(ended)
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(ended.wait(), seconds)
        finally:
            self._waiting[job_id].remove(ended)
            if not self._waiting[job_id]:
                del self._waiting[job_id]

    async def look(self) -> None:
        if job_ids := list(self._waiting):
            with suppress(ConnectionError):  # the gateway's slower loops report an outage
                self._wake(
                    {*job_ids} - (await self._store.read(lifecycle.unfinished, job_ids)).keys()
                )

    def close(self) -> None:
        self.closing = True
        self._wake(set(self._waiting))

    def _wake(self, job_ids: set[str]) -> None:
        for job_id in job_ids:
            for event in self._waiting.get(job_id, ()):
                event.set()


class Follower:
    """The deltas of a job, from its first. Every follower of one job gets the very same ones."""

    def __init__(self, job_id: str, store: Store, watcher: Watcher, live: bool) -> None:
        """Only a detached stream can be followed `live`. Any other job comes whole, at its end."""
        self.job_id = job_id
        self.outcome: Outcome | None = None
        self._store = store
        self._watcher = watcher
        self._live = live
        self._transcript = Transcript()
        self._failure: Failure | None = None

    async def next_deltas(self) -> list[Delta]:
        """What is new, once anything is. Empty when the job has completed."""
        deltas, known = self._transcript.deltas, len(self._transcript.deltas)
        while len(deltas) == known and not self.outcome and not self._failure:
            await self._watcher.wait(self.job_id, POLL_SECONDS if self._live else None)
            job, new = await self._store.read_patiently(self._read)
            for delta in new:
                self._transcript.extend(delta)
            if job:
                self._end(job.outcome)
            elif self._watcher.closing:
                self._failure = SHUTTING_DOWN
        if len(deltas) == known and self._failure:
            raise RequestError.from_failure(self._failure)
        return deltas[known:]

    def _read(self, connection: Connection) -> tuple[StoredJob | None, list[Delta]]:
        # In this order, a job that is seen to have ended has all of its checkpoints read.
        has_ended = not lifecycle.unfinished(connection, [self.job_id])
        position = len(self._transcript.deltas)
        new = checkpoints.read(connection, self.job_id, position) if self._live else []
        return records.read(connection, self.job_id) if has_ended else None, new

    def _end(self, outcome: Outcome | None) -> None:
        self.outcome = outcome
        if outcome is None or outcome.error:
            self._failure = outcome.error if outcome else PURGED
        elif not self._transcript.complete(outcome):
            self._failure = INTERRUPTED
