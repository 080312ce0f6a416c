"""A batch's way through its stages."""

from sqlalchemy import Connection

from radixq_gateway.preparation import Preparer
from radixq_gateway.tasks import batch_checking, batch_writing
from radixq_gateway.tasks.batch_loading import Loader
from radixq_shared.jobs import Status
from radixq_shared.settings import Intake
from radixq_shared.store import Store, batches
from radixq_shared.store.batches import Batch, Stage

WATCH_SECONDS = 0.5
JOBS_STOPPED_AT_ONCE = 500


class BatchTask:
    def __init__(self, store: Store, limits: Intake, preparer: Preparer) -> None:
        self._store = store
        self._limits = limits
        self._loader = Loader(store, limits, preparer)

    async def step(self, batch_id: str) -> float | None:
        store = self._store
        batch = await store.read(batches.read, batch_id)
        if batch is None or batch.stage == Stage.ENDED:
            return None
        if batch.stage == Stage.WRITING:
            await batch_writing.write_some(store, batch)
        elif batch.ending:
            await store.write(_wind_down, batch)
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


def _wind_down(connection: Connection, batch: Batch) -> None:
    """A step towards the end of a batch that was cancelled, or that expired."""
    assert batch.ending
    why = batch_writing.UNANSWERED[batch.ending]
    if batch.stage == Stage.CHECKING:
        batch_writing.end(connection, batch, batch.ending, lines=0)
    elif not batches.stop_some_jobs(connection, batch, why, JOBS_STOPPED_AT_ONCE):
        batch_writing.begin(connection, batch, batch.ending)
