"""The stream of OpenAI's chat and text completions."""

from collections.abc import Callable, Iterator

import msgspec

from radixq_gateway.dialects.base import Heading, Json
from radixq_gateway.dialects.parameters import error_body, usage
from radixq_shared.deltas import Delta
from radixq_shared.jobs import Failure, Outcome


class ChunkStream:
    def __init__(
        self, heading: Heading, kind: str, choices: Callable[[Delta], Iterator[Json]]
    ) -> None:
        """Each thing that `choices` makes of a delta gets a chunk of its own."""
        self._choices = choices
        self._include_usage = bool(heading.options.get("include_usage"))
        self._common = heading.json(kind) | ({"usage": None} if self._include_usage else {})

    def start(self) -> Iterator[bytes]:
        return iter(())

    def advance(self, delta: Delta) -> Iterator[bytes]:
        for choice in self._choices(delta):
            yield data_event(self._common | {"choices": [choice]})

    def finish(self, outcome: Outcome) -> Iterator[bytes]:
        if outcome.error:  # the SDK would take a silent close for success
            yield data_event(error_body(outcome.error))
        elif self._include_usage:
            yield data_event(self._common | {"choices": [], "usage": usage(outcome.usage)})
        yield b"data: [DONE]\n\n"

    def interrupt(self, failure: Failure) -> bytes:
        return data_event(error_body(failure))


def data_event(value: Json) -> bytes:
    return b"data: %b\n\n" % msgspec.json.encode(value)
