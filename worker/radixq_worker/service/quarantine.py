"""Finding the request that crashes the engine, among all those that were running with it.

Most crashes are no request's fault, so after its first a job simply goes on elsewhere. A second
makes it a suspect. Suspects stay with the worker, whose new engine is empty, and take turns to run
alone from their checkpoints. One that gets past the place of the crash is cleared and handed over,
so a trial lasts for a prefill and a few tokens, however long the answer.
"""

import asyncio
from collections.abc import Awaitable, Callable
from enum import Enum, auto
from typing import Any

from radixq_shared.deltas import Delta
from radixq_shared.jobs import Failure
from radixq_shared.store.attempts import Claim
from radixq_worker.service.attempt import AttemptEnd
from radixq_worker.service.engine_client import EngineClient

MAX_CRASHES = 3
TRIAL_TOKENS = 8  # for each choice; they double with every further crash
# Suspects go to other workers if a restart takes this much longer than the first load did.
# There they meet again, so the wait doubles with every further crash, until a trial takes place.
PATIENCE_SECONDS = 10.0


class Verdict(Enum):
    BYSTANDER = auto()
    SUSPECT = auto()
    CULPRIT = auto()


def judge(crashes: int, was_alone: bool) -> Verdict:
    """`crashes` includes the one that has just happened."""
    if was_alone and crashes >= MAX_CRASHES:
        return Verdict.CULPRIT
    return Verdict.SUSPECT if crashes > 1 else Verdict.BYSTANDER


def conviction(crashes: int) -> Failure:
    message = (
        f"The engine crashed {crashes} times while it ran this request, the last time with no "
        "other. The worker's log has the cause."
    )
    return Failure(500, "engine_crashed", message)


class Quarantine:
    def __init__(self, engine: EngineClient, has_peer: Callable[[], Awaitable[bool]]) -> None:
        self._engine = engine
        self._has_peer = has_peer  # whether another worker could take a job
        self._suspects: set[asyncio.Future[AttemptEnd]] = set()
        self._trials: list[asyncio.Future[AttemptEnd]] = []

    @property
    def is_empty(self) -> bool:
        return not self._suspects

    def admit(self, ending: asyncio.Future[AttemptEnd]) -> None:
        """Keep the engine free for a suspect, until its attempt ends."""
        self._suspects.add(ending)
        ending.add_done_callback(self._suspects.remove)

    async def wait_for_turn(self, claim: Claim, ending: asyncio.Future[AttemptEnd]) -> None:
        """Return when the suspect has the engine to itself, or its attempt has been ended."""
        earlier = list(self._trials)
        self._trials.append(ending)
        ending.add_done_callback(self._trials.remove)
        patience = (self._engine.load_seconds + PATIENCE_SECONDS) * _doubling(claim)
        await self._wait_for_engine(ending, patience)
        for trial in earlier:
            await asyncio.wait([trial, ending], return_when=asyncio.FIRST_COMPLETED)

    async def _wait_for_engine(self, ending: asyncio.Future[AttemptEnd], patience: float) -> None:
        """Without a peer, suspects that were handed over would come back and run together."""

        def is_waiting() -> bool:
            return not self._engine.ready.is_set() and not ending.done()

        while is_waiting():
            restarted = asyncio.create_task(self._engine.ready.wait())
            either: list[asyncio.Future[Any]] = [restarted, ending]
            await asyncio.wait(either, timeout=patience, return_when=asyncio.FIRST_COMPLETED)
            restarted.cancel()
            if is_waiting() and await self._has_peer() and is_waiting():
                ending.set_result(AttemptEnd.HANDED_OVER)


def _doubling(claim: Claim) -> int:
    return 1 << max(claim.crashes - 2, 0)


def on_trial(
    claim: Claim, ending: asyncio.Future[AttemptEnd], record: Callable[[Delta], None]
) -> Callable[[Delta], None]:
    """Wrap `record`, to hand the job over once it has run for long enough."""
    remaining = claim.request.num_choices * TRIAL_TOKENS * _doubling(claim)

    def on_delta(delta: Delta) -> None:
        nonlocal remaining
        record(delta)
        remaining -= 1
        if remaining <= 0 and not ending.done():
            ending.set_result(AttemptEnd.HANDED_OVER)

    return on_delta
