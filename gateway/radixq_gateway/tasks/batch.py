"""A batch's way through its stages."""

import logging

from sqlalchemy import Connection

from radixq_gateway.preparation import Preparer
from radixq_gateway.tasks import batch_checking, batch_writing
from radixq_gateway.tasks.batch_loading import Loader
from radixq_shared.jobs import Failure, Status
from radixq_shared.logs import about
from radixq_shared.settings import Intake
from radixq_shared.store import Store, batches, files, purging
from radixq_shared.store.batches import Batch, LineError, Stage
from radixq_shared.store.jobs import Content

log = logging.getLogger(__name__)

WATCH_SECONDS = 0.5
JOBS_STOPPED_AT_ONCE = 500
MAX_FAILURES = 10  # in a row
BROKEN = Failure(500, "internal_error", "The server failed on this batch; see its log.")


class BatchTask:
    def __init__(self, store: Store, limits: Intake, preparer: Preparer) -> None:
        self._store = store
        self._limits = limits
        self._loader = Loader(store, limits, preparer)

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
            return 0 if await store.write(_forget_some, batch) else None
        if batch.failures >= MAX_FAILURES:
            _log_stopped(await store.write(_give_up, batch), batch)
            return 0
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
            await batch_writing.write_some(store, batch)
        elif batch.ending:
            _log_stopped(await store.write(_wind_down, batch), batch)
        elif batch.stage == Stage.RUNNING and not await store.read(
            batches.has_unfinished_jobs, batch.id
        ):
            await store.write(batch_writing.begin, batch, Status.COMPLETED)
        elif batch.is_overdue:
            await store.write(batches.advance, batch, ending=Status.EXPIRED)
        elif batch.stage == Stage.CHECKING:
            await batch_checking.check_some(store, batch, self._limits)
        elif batch.stage == Stage.LOADING:
            await self._loader.load_some(batch)
        else:
            return WATCH_SECONDS
        return 0


def _wind_down(connection: Connection, batch: Batch) -> list[str]:
    """A step towards the end of a batch that was cancelled or expired. Returns the jobs it ends."""
    assert batch.ending
    if batch.stage == Stage.CHECKING:
        batch_writing.end(connection, batch, batch.ending, lines=0)
        return []
    why = batch_writing.UNANSWERED[batch.ending]
    if not (stopped := batches.stop_some_jobs(connection, batch, why, JOBS_STOPPED_AT_ONCE)):
        batch_writing.begin(connection, batch, batch.ending)
    return stopped


def _give_up(connection: Connection, batch: Batch) -> list[str]:
    """The same, for a batch that our own errors keep from going on."""
    if batch.ending != Status.FAILED:
        batches.advance(connection, batch, ending=Status.FAILED)
        return []
    if not (stopped := batches.stop_some_jobs(connection, batch, BROKEN, JOBS_STOPPED_AT_ONCE)):
        errors = [LineError(BROKEN.code, BROKEN.message)]
        batch_writing.end(connection, batch, Status.FAILED, errors=errors)
    return stopped


def _log_stopped(job_ids: list[str], batch: Batch) -> None:
    level = logging.INFO if batch.ending == Status.CANCELLED else logging.WARNING
    for job_id in job_ids:
        log.log(level, "Ended", extra=about(job_id=job_id, batch_id=batch.id, status=batch.ending))


def _forget_some(connection: Connection, batch: Batch) -> bool:
    """Purge an ended batch's jobs once its results are gone, and say whether there were any."""
    if batch.ending == Status.FAILED:  # its jobs hold the only copy of what was answered
        return purging.purge_lines(connection, batch.id, [Content.TRANSIENT]) > 0
    has_results = files.any_stored(connection, [batch.output_file_id, batch.error_file_id])
    return not has_results and purging.purge_lines(connection, batch.id) > 0
