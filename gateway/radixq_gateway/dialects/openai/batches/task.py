"""The background task that moves a batch through its stages."""

import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from sqlalchemy import Connection

from radixq_gateway.dialect import Dialects, TaskStep
from radixq_gateway.dialects.openai.batches import validate, write
from radixq_gateway.dialects.openai.batches.load import LineLoader
from radixq_gateway.dialects.openai.batches.write import BROKEN
from radixq_gateway.jobs.builder import JobBuilder
from radixq_shared.jobs import Status
from radixq_shared.logs import about
from radixq_shared.settings import RequestLimits
from radixq_shared.store import Store
from radixq_shared.store.batch import batches, files
from radixq_shared.store.batch.batches import Batch, LineError, Stage
from radixq_shared.store.jobs import purging
from radixq_shared.store.jobs.lifecycle import Content

log = logging.getLogger(__name__)

WATCH_SECONDS = 0.5
IDLE_SECONDS = 5.0
JOBS_STOPPED_AT_ONCE = 500
# After its end, a batch keeps its metadata this long even if it has no file left.
READING_SECONDS = 30.0
MAX_FAILURES = 10  # in a row


class BatchTask:
    def __init__(
        self, store: Store, limits: RequestLimits, builder: JobBuilder, dialects: Dialects
    ) -> None:
        self._store = store
        self._limits = limits
        self._loader = LineLoader(store, limits, builder, dialects)
        self._endpoints = dialects.endpoints

    @classmethod
    @asynccontextmanager
    async def open(
        cls, store: Store, limits: RequestLimits, dialects: Dialects
    ) -> AsyncIterator[TaskStep]:
        builder = JobBuilder(limits, store)
        try:
            yield cls(store, limits, builder, dialects).step
        finally:
            await builder.close()

    async def step(self, batch_id: str) -> float | None:
        if (batch := await self._store.read(batches.read, batch_id)) is None:
            return None
        delay = await self._step(batch)
        after = await self._store.read(batches.read, batch_id) if delay == 0 else None
        if after and after.stage != batch.stage:
            fields = about(batch_id=batch_id, lines=after.lines, status=after.ending)
            log.info("The batch's stage is now `%s`", after.stage, extra=fields)
        return delay

    async def _step(self, batch: Batch) -> float | None:
        store = self._store
        if batch.stage == Stage.ENDED:
            return await store.write(_forget_some, batch)
        if batch.failures >= MAX_FAILURES:
            if batch.ending != Status.FAILED:
                await store.write(batches.advance, batch, ending=Status.FAILED)
                return 0
            return await self._stop(batch, _give_up)
        try:
            delay = await self._advance(batch)
        except ConnectionError:
            raise
        except Exception:
            log.exception("A step of the batch failed", extra=about(batch_id=batch.id))
            await store.write(batches.advance, batch, failures=batch.failures + 1)
            return WATCH_SECONDS
        if batch.failures:
            await store.write(batches.forgive, batch)
        return delay

    async def _advance(self, batch: Batch) -> float:
        store = self._store
        if batch.stage == Stage.WRITING:
            await write.write_some(store, batch, self._endpoints[batch.endpoint])
        elif batch.ending:
            return await self._stop(batch, _wind_down)
        elif batch.stage == Stage.RUNNING and not await store.read(
            batches.has_unfinished_jobs, batch.id
        ):
            await store.write(write.begin, batch, Status.COMPLETED)
        elif batch.is_overdue:
            await store.write(batches.advance, batch, ending=Status.EXPIRED)
        elif batch.stage == Stage.CHECKING:
            await validate.check_some(store, batch, self._endpoints[batch.endpoint], self._limits)
        elif batch.stage == Stage.LOADING:
            return await self._loader.load_some(batch)
        else:
            return WATCH_SECONDS
        return 0

    async def _stop(self, batch: Batch, conclude: Callable[[Connection, Batch], None]) -> float:
        """End the batch's lines, wait for the workers to store those that ran, then conclude."""
        store = self._store
        assert batch.ending
        why = BROKEN if batch.ending == Status.FAILED else write.UNANSWERED[batch.ending]
        stopped, has_more = await store.write(
            batches.stop_some_jobs, batch, why, JOBS_STOPPED_AT_ONCE
        )
        level = logging.INFO if batch.ending == Status.CANCELLED else logging.WARNING
        for job_id in stopped:
            fields = about(job_id=job_id, batch_id=batch.id, status=batch.ending)
            log.log(level, "Ended", extra=fields)
        if has_more:
            return 0 if stopped else WATCH_SECONDS
        await store.write(conclude, batch)
        return 0


def _wind_down(connection: Connection, batch: Batch) -> None:
    """Conclude a batch that was cancelled or has expired."""
    assert batch.ending
    if batch.stage == Stage.CHECKING:
        write.abandon(connection, batch, batch.ending, lines=0)
    else:
        write.begin(connection, batch, batch.ending)


def _give_up(connection: Connection, batch: Batch) -> None:
    """Conclude a batch that our own errors keep from going on."""
    errors = [LineError(BROKEN.code, BROKEN.message)]
    write.abandon(connection, batch, Status.FAILED, errors=errors)


def _forget_some(connection: Connection, batch: Batch) -> float | None:
    """Purge an ended batch's lines with its results, and its metadata with its last file."""
    if files.any_stored(connection, [batch.output_file_id, batch.error_file_id]):
        return None
    # A failed batch's jobs hold the only copy of what was answered.
    has_failed = batch.ending == Status.FAILED
    kinds = [Content.TRANSIENT, *([] if has_failed else [Content.KEPT])]
    if purging.purge_lines(connection, batch.id, kinds):
        return 0
    has_text_to_purge = not (has_failed or batch.lines_purged_at)
    if has_text_to_purge and purging.purge_line_results(connection, batch.id):
        return 0
    if batch.purged_at or files.any_stored(connection, [batch.input_file_id]):
        return None
    return None if purging.purge_batches(connection, READING_SECONDS, batch.id) else IDLE_SECONDS
