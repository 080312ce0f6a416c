"""The group as the other ranks see it. They schedule nothing, and run what rank 0 sends them."""

from collections.abc import Sequence
from multiprocessing.connection import Connection

import numpy as np

from radixq_worker.engine.core import Engine
from radixq_worker.engine.parallel import messages
from radixq_worker.engine.parallel.collectives import Collectives
from radixq_worker.engine.parallel.group import RankRunner, Work
from radixq_worker.engine.parallel.leading_runner import try_adapter
from radixq_worker.engine.plan import Constraints, StepPlan

# A follower ends each step without sampling, so it needs no grammar masks.
_NO_ROWS = Constraints(np.zeros(0, np.int32), np.zeros((0, 2), np.int32))


class Follower:
    def __init__(self, leader: Connection, collectives: Collectives) -> None:
        self.ranks = collectives
        self.allows_graphs = collectives.can_be_captured
        self._leader = leader

    def least(self, values: Sequence[int]) -> tuple[int, ...]:
        self._leader.send(values)
        return tuple(self._leader.recv())

    def drive(self, engine: Engine[RankRunner], work: Work) -> None:
        self.follow(engine.runner)

    def follow(self, runner: RankRunner) -> None:
        """Until rank 0 says to resume the start-up. Once the engine serves, it never does."""
        while True:
            order: messages.Order = self._leader.recv()
            match order:
                case StepPlan():
                    runner.forward(order)
                    runner.sample(_NO_ROWS)
                    self.ranks.broadcast(runner.outcomes)
                case messages.StartCopies(copies):
                    runner.copy(copies)
                case messages.ReportCopies(wait):
                    self._leader.send(runner.finished_copies(wait))
                case messages.LoadAdapter(folder, digest):
                    self._leader.send(try_adapter(runner, folder, digest))
                case messages.UnloadAdapter(digest):
                    runner.unload_adapter(digest)
                case messages.ClearCaches():
                    runner.clear_caches()
                case messages.Resume():
                    return
