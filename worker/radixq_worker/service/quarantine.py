"""Finds the job that crashes the engine or kills the worker, among all that were running with it.

Most crashes are no job's fault, so after its first crash a job simply resumes elsewhere. A second
crash makes it a suspect. Suspects stay with the worker, whose new engine is empty, and each gets a
trial: it runs alone from its checkpoint. A suspect that gets past the place of the crash is handed
over, so a trial lasts for a prefill and a few tokens, however long the answer is.

A job that has lost two workers with no progress in between is a suspect too (see `strikes`). It
arrives at a worker that is busy, which hands its other jobs over before the trial.
"""

import asyncio
from collections.abc import Awaitable, Callable, Container
from enum import Enum, auto
from typing import Any

from radixq_shared.background import Background
from radixq_shared.deltas import Delta
from radixq_shared.errors import RequestError
from radixq_shared.jobs import Failure
from radixq_shared.store import Store, workers
from radixq_shared.store.jobs import strikes
from radixq_shared.store.jobs.attempts import Claim
from radixq_worker.service.attempts.checkpointing import Checkpointer
from radixq_worker.service.attempts.end import AttemptEnd, EndSignal
from radixq_worker.service.engine_client.client import EngineClient

MAX_CRASHES = 3
TRIAL_TOKENS = 8  # for each choice, doubled with every further crash
# Suspects go to other workers if a restart takes this much longer than the first load did.
# They may crash together there too, so the wait doubles with every crash, until a trial happens.
RESTART_WAIT_SECONDS = 10.0

WORKER_DIED = Failure(
    500,
    "worker_died",
    f"At least {strikes.CULPRIT} workers died while they ran this request, the last "
    f"{strikes.CULPRIT - strikes.SUSPECT} with no other request running. It probably needs more "
    "memory than a worker has.",
)

Vacate = Callable[[EndSignal, Container[EndSignal]], Awaitable[None]]  # `JobReceiver.vacate`


class Verdict(Enum):
    BYSTANDER = auto()
    SUSPECT = auto()
    CULPRIT = auto()


def may_kill_worker(claim: Claim) -> bool:
    return claim.strikes >= strikes.SUSPECT


def judge(crashes: int, was_alone: bool) -> Verdict:
    """`crashes` includes the one that has just happened."""
    if was_alone and crashes >= MAX_CRASHES:
        return Verdict.CULPRIT
    return Verdict.SUSPECT if crashes > 1 else Verdict.BYSTANDER


def culprit_failure(crashes: int) -> Failure:
    message = (
        f"The engine crashed {crashes} times while it ran this request, the last time with no "
        "other request running. The worker's log has the cause."
    )
    return Failure(500, "engine_crashed", message)


class Quarantine:
    def __init__(
        self,
        engine: EngineClient,
        store: Store,
        background: Background,
        has_peer: Callable[[], Awaitable[bool]],
    ) -> None:
        self._engine = engine
        self._store = store
        self._background = background
        self._has_peer = has_peer  # whether another worker could take a job
        self._suspects: set[EndSignal] = set()
        self._trials: list[EndSignal] = []

    @property
    def is_empty(self) -> bool:
        return not self._suspects

    def admit(self, end_signal: EndSignal) -> None:
        """Keep the engine free for a suspect, until its attempt ends."""
        self._suspects.add(end_signal)
        end_signal.add_done_callback(self._suspects.remove)

    async def wait_for_turn(self, claim: Claim, end_signal: EndSignal) -> None:
        """Return when the suspect has the engine to itself, or its attempt has been ended."""
        earlier = list(self._trials)
        self._trials.append(end_signal)
        end_signal.add_done_callback(self._trials.remove)
        wait_seconds = (self._engine.load_seconds + RESTART_WAIT_SECONDS) * _backoff(claim)
        await self._wait_for_engine(end_signal, wait_seconds)
        for trial in earlier:
            await asyncio.wait([trial, end_signal], return_when=asyncio.FIRST_COMPLETED)

    async def isolate(self, claim: Claim, end_signal: EndSignal, vacate: Vacate) -> None:
        """Return when a suspected killer has the whole worker to itself, or its attempt has been
        ended. Raises `RequestError` if it has had its trials."""
        if claim.strikes >= strikes.CULPRIT:
            # A worker that has only lost the broker needs a moment to show that it is alive.
            await asyncio.wait([end_signal], timeout=workers.FRESH_SECONDS)
            lives = await self._store.read_patiently(strikes.lost_worker_lives, claim)
            if not lives and not end_signal.done():
                raise RequestError.from_failure(WORKER_DIED)
        await self.wait_for_turn(claim, end_signal)
        await vacate(end_signal, self._suspects)
        if not end_signal.done():
            await self._store.write_patiently(strikes.begin_trial, claim)

    def watching(
        self, claim: Claim, end_signal: EndSignal, checkpointer: Checkpointer
    ) -> Callable[[Delta], None]:
        """`checkpointer.record`, which also clears a job once it has made a trial's progress."""
        if not claim.strikes and end_signal not in self._suspects:
            return checkpointer.record
        remaining = claim.request.num_choices * TRIAL_TOKENS * _backoff(claim)

        def on_delta(delta: Delta) -> None:
            nonlocal remaining
            checkpointer.record(delta)
            remaining -= 1
            if remaining == 0 and claim.strikes:
                self._background.spawn(self._clear_strikes(claim, end_signal, checkpointer))
            elif remaining == 0:
                self._release(end_signal)

        return on_delta

    async def _clear_strikes(
        self, claim: Claim, end_signal: EndSignal, checkpointer: Checkpointer
    ) -> None:
        await checkpointer.close(resumable=True)  # progress counts only if it outlives the worker
        await self._store.write_patiently(strikes.clear, claim)
        self._release(end_signal)

    def _release(self, end_signal: EndSignal) -> None:
        if end_signal in self._suspects:
            end_signal.set(AttemptEnd.HANDED_OVER)

    async def _wait_for_engine(self, end_signal: EndSignal, wait_seconds: float) -> None:
        """Without a peer, suspects that were handed over would come back and run together."""

        def is_waiting() -> bool:
            return not self._engine.ready.is_set() and not end_signal.done()

        while is_waiting():
            restarted = asyncio.create_task(self._engine.ready.wait())
            either: list[asyncio.Future[Any]] = [restarted, end_signal]
            await asyncio.wait(either, timeout=wait_seconds, return_when=asyncio.FIRST_COMPLETED)
            restarted.cancel()
            if is_waiting() and await self._has_peer() and is_waiting():
                end_signal.set(AttemptEnd.HANDED_OVER)


def _backoff(claim: Claim) -> int:
    return 1 << max(claim.crashes - 2, 0)
