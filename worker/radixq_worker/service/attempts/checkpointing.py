"""Keeps a copy of a job's tokens outside its worker, so that another attempt can resume from them.

The copy is in the job's gateway or in SQL. A client is only ever shown tokens that the copy has.
"""

import asyncio
import time
from typing import Protocol

from msgspec.structs import replace

from radixq_shared.deltas import Delta
from radixq_shared.errors import RequestError
from radixq_shared.jobs import INTERRUPTED
from radixq_shared.messages import Progress, Resumed, Resuming
from radixq_shared.store import Store
from radixq_shared.store.jobs import checkpoints, lifecycle
from radixq_shared.store.jobs.attempts import Claim
from radixq_worker.service.attempts.end import EndSignal
from radixq_worker.service.attempts.sent_deltas import SentDeltas
from radixq_worker.service.checkpoint_writer import CheckpointWriter, PendingCheckpoint
from radixq_worker.service.event_sender import EventSender

# How long a gateway has to write its checkpoint. After that it is presumed dead.
HANDOVER_SECONDS = 10.0
# How often SQL gets the tokens of a job that is not streamed, which only saves work.
NON_STREAM_INTERVAL_SECONDS = 10.0


class Checkpointer(Protocol):
    async def wait_until_stored(self, end_signal: EndSignal) -> None:
        """Wait for the deltas of earlier attempts to reach SQL, or for `end_signal`."""

    async def recover(self, end_signal: EndSignal) -> list[Delta]:
        """Load those deltas, after that wait."""

    def record(self, delta: Delta) -> None: ...

    async def close(self, resumable: bool) -> None:
        """Write what is still needed. `resumable` says whether another attempt may follow."""


def checkpointer_for(
    claim: Claim, fingerprint: str, store: Store, events: EventSender, writer: CheckpointWriter
) -> Checkpointer:
    """A client that resumes a stream may come back to any gateway, so SQL must have its tokens."""
    in_sql = SqlCheckpointer(claim, fingerprint, store, writer)
    if claim.request.stream and claim.reply_to and not claim.is_resumable:
        return GatewayCheckpointer(claim, claim.reply_to, fingerprint, store, events, in_sql)
    return in_sql


class GatewayCheckpointer:
    """For a stream that its client cannot resume. Nothing is written to SQL until a worker is lost.

    If the client or the gateway turns out to be gone too, SQL takes the gateway's place.
    """

    def __init__(
        self,
        claim: Claim,
        gateway: str,
        fingerprint: str,
        store: Store,
        events: EventSender,
        in_sql: "SqlCheckpointer",
    ) -> None:
        self._claim = claim
        self._gateway = gateway
        self._fingerprint = fingerprint
        self._store = store
        self._events = events
        self._in_sql = in_sql
        self._sent = SentDeltas()
        self._fallback: SqlCheckpointer | None = None

    async def wait_until_stored(self, end_signal: EndSignal) -> None:
        claim, read, pause, waited = self._claim, self._store.read_patiently, 0.02, 0.0
        if claim.attempt == 1:
            return
        # Time in which SQL or the broker is down does not count.
        while waited < HANDOVER_SECONDS and not end_signal.done():
            if not waited or pause > 0.3:  # ask again, in case the message was lost
                self._events.put(self._gateway, Resuming(claim.job_id, claim.attempt))
            await asyncio.sleep(pause)
            for is_settled in (checkpoints.is_handed_over, lifecycle.is_detached):
                if await read(is_settled, claim):
                    return
            waited += pause if self._events.is_connected else 0
            pause = min(pause * 1.5, 0.5)

    async def recover(self, end_signal: EndSignal) -> list[Delta]:
        claim = self._claim
        if claim.attempt == 1:
            return []
        deltas = await self._store.read_patiently(checkpoints.handed_over, claim)
        if end_signal.done():
            return deltas or []
        if deltas is None:
            await self._store.write_patiently(lifecycle.detach, claim.job_id, claim.attempt)
            self._fallback = self._in_sql
            return await self._fallback.recover(end_signal)
        if claim.fingerprint != self._fingerprint:
            if deltas:
                raise RequestError.from_failure(INTERRUPTED)
            await self._store.write_patiently(checkpoints.start_over, claim, self._fingerprint)
        self._events.put(self._gateway, Resumed(claim.job_id, claim.attempt, len(deltas)))
        return deltas

    def record(self, delta: Delta) -> None:
        if self._fallback:
            self._fallback.record(delta)
        else:
            self._sent.add(delta)
            self._send(delta)

    def resend(self, offsets: dict[int, int]) -> None:
        for delta in self._sent.since(offsets):
            self._send(delta)

    async def close(self, resumable: bool) -> None:
        if self._fallback:
            await self._fallback.close(resumable)

    def _send(self, delta: Delta) -> None:
        self._events.put(self._gateway, Progress(self._claim.job_id, self._claim.attempt, delta))


class SqlCheckpointer:
    """A stream's clients are shown each checkpoint once it is committed."""

    def __init__(
        self, claim: Claim, fingerprint: str, store: Store, writer: CheckpointWriter
    ) -> None:
        self._claim = claim
        self._fingerprint = fingerprint
        self._store = store
        self._writer = writer
        self._is_stream = claim.request.stream
        # If the job kills this worker too, its next attempt must begin close to that place.
        self._interval = 0 if self._is_stream or claim.strikes else NON_STREAM_INTERVAL_SECONDS
        self._position = 0  # of the first unwritten delta
        self._unwritten: list[Delta] = []
        self._last_write = time.monotonic()
        self._latest: PendingCheckpoint | None = None

    async def wait_until_stored(self, end_signal: EndSignal) -> None:
        """They are in SQL already."""

    async def recover(self, end_signal: EndSignal) -> list[Delta]:
        claim = self._claim
        if claim.attempt == 1:
            return []
        deltas = await self._store.read_patiently(checkpoints.read, claim.job_id)
        if claim.fingerprint != self._fingerprint:
            if deltas and self._is_stream:
                raise RequestError.from_failure(INTERRUPTED)
            await self._store.write_patiently(checkpoints.start_over, claim, self._fingerprint)
            return []
        self._position = len(deltas)
        return deltas

    def record(self, delta: Delta) -> None:
        # Only a stream's clients read the entries. A successor makes them again from `raw`.
        is_needless = delta.logprobs and not self._is_stream
        self._unwritten.append(replace(delta, logprobs=None) if is_needless else delta)
        if time.monotonic() - self._last_write >= self._interval:
            self._pass_to_writer()

    async def close(self, resumable: bool) -> None:
        if resumable and self._unwritten:
            self._pass_to_writer()
        if self._latest:
            self._writer.hurry(self._latest)
            await self._latest.written.wait()

    def _pass_to_writer(self) -> None:
        if self._latest is None or not self._latest.is_open:
            self._latest = self._writer.open(self._claim, self._position)
        if not self._position:  # a stream's first token waits for nothing
            self._writer.hurry(self._latest)
        deltas = [piece for delta in self._unwritten for piece in _split_by_token(delta)]
        self._latest.deltas += deltas
        self._position += len(deltas)
        self._unwritten, self._last_write = [], time.monotonic()


def _split_by_token(delta: Delta) -> list[Delta]:
    """A checkpoint has one delta for each token, but buffered tokens share a delta."""
    if len(delta.token_ids) <= 1:
        return [delta]
    first, *others = delta.token_ids
    numbered = enumerate(others, delta.offset + 1)
    return [
        Delta(delta.choice, delta.offset, [first], "", raw=delta.raw),
        *(Delta(delta.choice, offset, [token_id], "") for offset, token_id in numbered),
    ]
