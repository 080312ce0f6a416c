"""What an engine's start-up needs of its ranks. Every rank runs the same start-up."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from torch import Tensor

from radixq_worker.engine.core import Engine
from radixq_worker.engine.plan import Runner
from radixq_worker.models.ranks import UNSPLIT, Ranks


class RankRunner(Runner, Protocol):
    outcomes: Tensor  # what the next step needs of the last one's sampling


Work = Callable[[Engine[Runner]], None]


class Group(Protocol):
    """Every rank must make the same calls in the same order."""

    @property
    def ranks(self) -> Ranks: ...

    @property
    def allows_graphs(self) -> bool: ...

    def least(self, values: Sequence[int]) -> tuple[int, ...]:
        """The smallest that any rank has of each value. As in `zip`, the shortest list ends it."""

    def drive(self, engine: Engine[RankRunner], work: Work) -> None:
        """Rank 0 does the work, which must leave the engine idle, and all ranks run its steps."""


class Alone(NamedTuple):
    """A group with no other process: the whole model, or a share that is only to be timed."""

    ranks: Ranks = UNSPLIT
    allows_graphs: bool = True

    def least(self, values: Sequence[int]) -> tuple[int, ...]:
        return tuple(values)

    def drive(self, engine: Engine[RankRunner], work: Work) -> None:
        work(engine)


ALONE = Alone()
