"""Removes the checkpoints that earlier releases kept after their jobs had ended."""

from radixq_shared.store import Store
from radixq_shared.store.jobs import checkpoints

PAUSE_SECONDS = 2.0
JOBS_PER_STEP = 50


class LeftoverCheckpoints:
    """A gateway goes through the checkpoints once, a few jobs at a time."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._after: str | None = ""  # the last job that was looked at, until all have been

    async def remove_some(self) -> None:
        if self._after is None:
            return
        job_ids = await self._store.read(checkpoints.next_owners, self._after, JOBS_PER_STEP)
        for job_id in await self._store.read(checkpoints.needless, job_ids):
            await self._store.write(checkpoints.discard_needless, [job_id])
        self._after = job_ids[-1] if job_ids else None
