"""The sequences that have no row, in a queue for each tenant."""

from collections import deque
from collections.abc import Iterator, KeysView

from radixq_worker.engine.scheduling.sequence import Sequence


class WaitingQueue:
    def __init__(self) -> None:
        self._by_tenant: dict[str, deque[Sequence]] = {}

    def __bool__(self) -> bool:
        return bool(self._by_tenant)

    def __iter__(self) -> Iterator[Sequence]:
        return (sequence for queue in self._by_tenant.values() for sequence in queue)

    @property
    def tenants(self) -> KeysView[str]:
        return self._by_tenant.keys()

    def count(self, tenant: str) -> int:
        return len(self._by_tenant.get(tenant, ()))

    def heads(self) -> list[Sequence]:
        """Each tenant's next sequence."""
        return [queue[0] for queue in self._by_tenant.values()]

    def add(self, sequence: Sequence) -> None:
        self._by_tenant.setdefault(sequence.tenant, deque()).append(sequence)

    def put_back(self, sequence: Sequence) -> None:
        self._by_tenant.setdefault(sequence.tenant, deque()).appendleft(sequence)

    def remove(self, sequence: Sequence) -> None:
        queue = self._by_tenant[sequence.tenant]
        queue.remove(sequence)
        if not queue:
            del self._by_tenant[sequence.tenant]
