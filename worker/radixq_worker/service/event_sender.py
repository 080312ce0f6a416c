"""Sends events to gateways, in one message for each gateway and engine step."""

import asyncio
from collections import defaultdict

import msgspec

from radixq_shared import messages
from radixq_shared.broker import Broker
from radixq_shared.deltas import Delta
from radixq_shared.jobs import Outcome
from radixq_shared.messages import Checkpointed, Ended, Event, Events

# Together these keep a message well under RabbitMQ's 16 MiB.
MAX_EVENTS = 256
MAX_INLINE_BYTES = 32 << 10


class EventSender:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._pending: defaultdict[str, list[Event]] = defaultdict(list)

    @property
    def is_connected(self) -> bool:
        return self._broker.ready

    def put(self, gateway: str, event: Event) -> None:
        # A step's tokens all arrive in one turn of the event loop, so the flush comes after them.
        if not self._pending:
            asyncio.get_running_loop().call_soon(self._flush)
        self._pending[gateway].append(event)

    def checkpointed(self, gateway: str, job_id: str, position: int, deltas: list[Delta]) -> None:
        self.put(gateway, Checkpointed(job_id, position, deltas if _is_small(deltas) else []))

    def ended(self, gateway: str, job_id: str, outcome: Outcome) -> None:
        # The count of tokens spares a huge outcome from being encoded only to be measured.
        fits = outcome.usage.completion_tokens <= MAX_INLINE_BYTES and _is_small(outcome)
        self.put(gateway, Ended(job_id, outcome if fits else None))

    def _flush(self) -> None:
        pending, self._pending = self._pending, defaultdict(list)
        for gateway, events in pending.items():
            for first in range(0, len(events), MAX_EVENTS):
                message = Events(events[first : first + MAX_EVENTS])
                self._broker.send(gateway, messages.encode(message))


def _is_small(value: object) -> bool:
    return len(msgspec.msgpack.encode(value)) <= MAX_INLINE_BYTES
