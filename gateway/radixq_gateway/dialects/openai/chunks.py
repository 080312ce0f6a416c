"""The stream of OpenAI's chat and text completions."""

from collections.abc import Callable, Iterator

from pydantic import BaseModel

from radixq_gateway.dialects.openai.errors import Error, error_body
from radixq_gateway.dialects.openai.output import envelope, usage
from radixq_gateway.translation.draft import Json
from radixq_gateway.translation.endpoint import EventSchema, JobInfo
from radixq_gateway.translation.sse import data_event
from radixq_shared.deltas import Delta
from radixq_shared.jobs import Failure, Outcome


class ChunkStream:
    def __init__(self, job: JobInfo, kind: str, choices: Callable[[Delta], Iterator[Json]]) -> None:
        """Each item that `choices` yields for a delta is sent as a chunk of its own."""
        self._choices = choices
        self._include_usage = bool(job.options.get("include_usage"))
        self._common = envelope(job, kind) | ({"usage": None} if self._include_usage else {})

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


def chunk_events(chunk: type[BaseModel]) -> EventSchema:
    return EventSchema(chunk | Error, sentinel="[DONE]")
