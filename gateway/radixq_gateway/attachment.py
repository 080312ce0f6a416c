"""A client's view of its job: the events that it may be shown, in an order that makes sense."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass, field

from radixq_shared.errors import RequestError
from radixq_shared.jobs import Choice, Outcome
from radixq_shared.messages import Delta, Progress


@dataclass
class _Sent:
    token_ids: list[int] = field(default_factory=list)
    characters: int = 0
    logprobs: int = 0
    finished: bool = False


class Attachment:
    """Events can be lost, and a second attempt starts again from the first token. So a delta is
    passed on only if it continues what was sent, and the stored outcome supplies the rest."""

    def __init__(self, job_id: str, model: str) -> None:
        self.job_id = job_id
        self.model = model
        self.accepted = False  # its row is committed
        self.outcome: Outcome | None = None
        self._attempt: int | None = None
        self._sent: defaultdict[int, _Sent] = defaultdict(_Sent)
        self._deltas: list[Delta] = []
        self._error: RequestError | None = None
        self._changed = asyncio.Event()

    @property
    def is_over(self) -> bool:
        return self.outcome is not None or self._error is not None

    @property
    def was_claimed(self) -> bool:
        return self._attempt is not None or self.outcome is not None

    async def next_deltas(self) -> list[Delta]:
        """All that has arrived, once anything has. Empty when the job has completed."""
        while not self._deltas and not self.is_over:
            self._changed.clear()
            await self._changed.wait()
        if not self._deltas and self._error:
            raise self._error
        deltas, self._deltas = self._deltas, []
        return deltas

    async def completion(self) -> Outcome:
        """Wait for the job to complete, or raise what kept it from that."""
        while await self.next_deltas():
            pass
        assert self.outcome
        return self.outcome

    def on_progress(self, event: Progress) -> None:
        self._attempt = self._attempt or event.attempt
        continues = event.delta.offset == len(self._sent[event.delta.choice].token_ids)
        if continues and event.attempt == self._attempt and not self.is_over:
            self._pass_on(event.delta)

    def on_outcome(self, outcome: Outcome) -> None:
        if self.is_over:
            return
        self.outcome = outcome
        if outcome.error:
            self.fail(RequestError.from_failure(outcome.error))
        elif all(self._begins(index, choice) for index, choice in enumerate(outcome.choices)):
            for index, choice in enumerate(outcome.choices):
                self._pass_on_rest(index, choice)
        else:
            message = "The worker was lost, and another one gave a different answer."
            self.fail(RequestError(message, code="stream_interrupted", status=500))

    def fail(self, error: RequestError) -> None:
        self._error = error
        self._changed.set()

    def _begins(self, index: int, choice: Choice) -> bool:
        sent = self._sent[index].token_ids
        return choice.token_ids[: len(sent)] == sent

    def _pass_on_rest(self, index: int, choice: Choice) -> None:
        sent = self._sent[index]
        if not sent.finished:
            offset, text = len(sent.token_ids), choice.text[sent.characters :]
            logprobs = None if choice.logprobs is None else choice.logprobs[sent.logprobs :]
            tokens = choice.token_ids[offset:]
            self._pass_on(Delta(index, offset, tokens, text, logprobs, choice.finish_reason))
        self._changed.set()

    def _pass_on(self, delta: Delta) -> None:
        sent = self._sent[delta.choice]
        sent.token_ids += delta.token_ids
        sent.characters += len(delta.text)
        sent.logprobs += len(delta.logprobs or ())
        sent.finished = delta.finish_reason is not None
        self._deltas.append(delta)
        self._changed.set()
