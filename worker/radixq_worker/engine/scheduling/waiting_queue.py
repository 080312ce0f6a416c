"""Which sequence starts next."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator

from radixq_worker.engine.scheduling.sequence import Sequence


class WaitingQueue:
    """Each tenant's sequences go in order, and the tenant with the fewest running goes first."""

    def __init__(self) -> None:
        self._by_tenant: dict[str, deque[Sequence]] = {}

    def __bool__(self) -> bool:
        return bool(self._by_tenant)

    def __iter__(self) -> Iterator[Sequence]:
        return (sequence for queue in self._by_tenant.values() for sequence in queue)

    def add(self, sequence: Sequence) -> None:
        self._by_tenant.setdefault(sequence.request.tenant, deque()).append(sequence)

    def put_back(self, sequence: Sequence) -> None:
        self._by_tenant.setdefault(sequence.request.tenant, deque()).appendleft(sequence)

    def remove(self, sequence: Sequence) -> None:
        queue = self._by_tenant[sequence.request.tenant]
        queue.remove(sequence)
        if not queue:
            del self._by_tenant[sequence.request.tenant]

    def first(self, running: Iterable[Sequence]) -> Sequence:
        if len(self._by_tenant) == 1:
            [queue] = self._by_tenant.values()
            return queue[0]
        counts = Counter(sequence.request.tenant for sequence in running)
        heads = (queue[0] for queue in self._by_tenant.values())
        return min(heads, key=lambda sequence: (counts[sequence.request.tenant], sequence.id))
