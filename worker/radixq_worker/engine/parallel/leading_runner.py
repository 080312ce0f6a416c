"""The runner that the scheduler sees: rank 0's own, whose calls the other ranks repeat."""

from collections import Counter

from radixq_shared.errors import CommandError
from radixq_worker.engine.parallel import messages
from radixq_worker.engine.parallel.collectives import Collectives
from radixq_worker.engine.parallel.group import RankRunner
from radixq_worker.engine.parallel.processes import FollowerProcesses
from radixq_worker.engine.plan import Constraints, Copy, PendingResult, StepPlan


class LeadingRunner:
    """A step is one message to each follower, with no answer. Only rank 0 samples, and its tokens
    go from device to device, so the next step can be launched before any host has read them."""

    def __init__(
        self, own: RankRunner, followers: FollowerProcesses, collectives: Collectives
    ) -> None:
        self.own = own
        self.is_asynchronous = own.is_asynchronous
        self._followers = followers
        self._collectives = collectives
        self._finishers: Counter[int] = Counter()  # how many ranks have finished each copy

    def forward(self, plan: StepPlan) -> None:
        self._followers.tell(plan)
        with self._followers.explaining():
            self.own.forward(plan)

    def sample(self, constraints: Constraints | None) -> PendingResult:
        result = self.own.sample(constraints)
        with self._followers.explaining():
            self._collectives.broadcast(self.own.outcomes)
        return result

    def copy(self, copies: tuple[Copy, ...]) -> None:
        if copies:
            self._followers.tell(messages.StartCopies(copies))
            self.own.copy(copies)

    def finished_copies(self, wait: bool = False) -> list[int]:
        """Those that every rank has finished. Followers are asked only once some rank has."""
        self._finishers.update(self.own.finished_copies(wait))
        if not self._finishers:
            return []
        self._followers.tell(messages.ReportCopies(wait))
        for ids in self._followers.answers():
            self._finishers.update(ids)
        finished = [id for id, count in self._finishers.items() if count == self._collectives.size]
        for id in finished:
            del self._finishers[id]
        return finished

    def load_adapter(self, folder: str, digest: str) -> None:
        """Either every rank has the adapter afterwards, or none has."""
        self._followers.tell(messages.LoadAdapter(folder, digest))
        refusals = [try_adapter(self.own, folder, digest), *self._followers.answers()]
        if refusal := next(filter(None, refusals), None):
            self.unload_adapter(digest)
            raise CommandError(refusal)

    def unload_adapter(self, digest: str) -> None:
        self._followers.tell(messages.UnloadAdapter(digest))
        self.own.unload_adapter(digest)

    def clear_caches(self) -> None:
        self._followers.tell(messages.ClearCaches())
        self.own.clear_caches()


def try_adapter(runner: RankRunner, folder: str, digest: str) -> str | None:
    """Load it, or return the reason for its refusal."""
    try:
        runner.load_adapter(folder, digest)
    except CommandError as error:
        return str(error)
    return None
