"""Writes the checkpoints of all of a worker's jobs together, and then tells their gateways."""

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import dataclass, field

from radixq_shared.background import Background
from radixq_shared.deltas import Delta
from radixq_shared.store import Store
from radixq_shared.store.jobs import checkpoints
from radixq_shared.store.jobs.attempts import Claim
from radixq_shared.store.jobs.checkpoints import Checkpoint
from radixq_worker.service.event_sender import EventSender

log = logging.getLogger(__name__)

# The pause between two rounds. A round's cost is in its rows, one for each stream, so the pause
# grows with their number, and each row then holds more tokens.
MIN_PAUSE_SECONDS = 0.05
PAUSE_SECONDS_PER_ROW = 0.001


@dataclass(eq=False, slots=True)
class PendingCheckpoint:
    """Its attempt may add deltas to it while it `is_open`."""

    claim: Claim
    position: int
    deltas: list[Delta] = field(default_factory=list)
    is_open: bool = True
    written: asyncio.Event = field(default_factory=asyncio.Event)


class CheckpointWriter:
    def __init__(self, store: Store, events: EventSender, background: Background) -> None:
        self._store = store
        self._events = events
        self._background = background
        self._pending: dict[PendingCheckpoint, None] = {}  # an ordered set
        self._urgent: list[PendingCheckpoint] = []
        self._has_urgent = asyncio.Event()
        self._is_running = False
        self._next_round = 0.0

    def open(self, claim: Claim, position: int) -> PendingCheckpoint:
        """Begin a checkpoint, which the next round writes."""
        self._pending[checkpoint := PendingCheckpoint(claim, position)] = None
        if not self._is_running:
            self._is_running = True
            self._background.spawn(self._run())
        return checkpoint

    def hurry(self, checkpoint: PendingCheckpoint) -> None:
        """Write it without waiting for the round."""
        if checkpoint.is_open:
            self._urgent.append(checkpoint)
            self._has_urgent.set()

    async def _run(self) -> None:
        try:
            while self._pending:
                if due := await self._take_due():
                    await self._write(due)
        finally:
            self._is_running = False

    async def _take_due(self) -> list[PendingCheckpoint]:
        if not self._urgent and (pause := self._next_round - time.monotonic()) > 0:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._has_urgent.wait(), pause)
        due = list(dict.fromkeys(self._urgent))
        if (now := time.monotonic()) >= self._next_round:
            due = list(self._pending)
            self._next_round = now + max(MIN_PAUSE_SECONDS, PAUSE_SECONDS_PER_ROW * len(due))
        self._urgent.clear()
        self._has_urgent.clear()
        for checkpoint in due:
            checkpoint.is_open = False
            del self._pending[checkpoint]
        return due

    async def _write(self, due: list[PendingCheckpoint]) -> None:
        rows = [Checkpoint(c.claim.job_id, c.claim.attempt, c.position, c.deltas) for c in due]
        try:
            stored = await self._store.write_patiently(checkpoints.write_all, rows)
            for checkpoint, row, is_stored in zip(due, rows, stored, strict=True):
                claim = checkpoint.claim
                if is_stored and claim.request.stream and claim.reply_to:
                    self._events.checkpointed(claim.reply_to, row.job_id, row.position, row.deltas)
        except Exception:  # readers stop at the gap, and the outcome supplies the rest
            log.exception("Could not write %d checkpoints", len(due))
        for checkpoint in due:
            checkpoint.written.set()
