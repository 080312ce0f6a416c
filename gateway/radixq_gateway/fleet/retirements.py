"""Clearing the queues of retired models. Every gateway runs it."""

import logging

from radixq_gateway.fleet.backlog import BacklogPublisher
from radixq_gateway.fleet.directory import Fleet
from radixq_shared.logs import about
from radixq_shared.store import Store
from radixq_shared.store.models import retirement

log = logging.getLogger(__name__)

CLEAR_SECONDS = 0.5


class Retirements:
    """It never finishes with a model, since a worker may hand back a job at any time."""

    def __init__(self, store: Store, fleet: Fleet, backlog: BacklogPublisher) -> None:
        self._store = store
        self._fleet = fleet
        self._backlog = backlog

    async def run(self) -> None:
        for flow, load in list(self._backlog.loads.items()):
            while (load.queued or load.held) and self._fleet.is_retired(flow.model):
                count = await self._store.write(retirement.clear_some, flow, self._fleet.catalogue)
                if not count:
                    break
                fields = about(model=flow.model, batch_id=flow.batch_id, jobs=count)
                log.info("Redirected or failed a retired model's jobs", extra=fields)
