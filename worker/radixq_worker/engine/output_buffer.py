"""Keeping back tokens that nobody watches, so that the service wakes less and takes them in bulk.

A sequence's first token and its last always go at once, so no answer begins or ends any later.
"""

from collections.abc import Iterable

from radixq_worker.engine.protocol import HOLD_SECONDS, Request, StepOutput, Token, TokenBatch


class OutputBuffer:
    def __init__(self) -> None:
        self._unbegun: set[int] = set()
        self._runs: dict[int, list[int]] = {}  # by sequence, from its first token until it ends
        self._aborted: list[TokenBatch] = []
        self._due = 0.0

    def add(self, request: Request) -> None:
        if not request.streams_tokens:
            self._unbegun.update(request.first_id + choice for choice in request.open_choices)

    def abort(self, sequence_ids: Iterable[int]) -> None:
        """Their tokens go with the next output, so that they can be counted."""
        for sequence_id in sequence_ids:
            if sequence_id in self._unbegun or sequence_id in self._runs:
                self._aborted.append(
                    TokenBatch(sequence_id, self._forget(sequence_id), is_last=True)
                )

    def push(
        self, tokens: list[Token], kv_used: int, preemptions: int, now: float
    ) -> StepOutput | None:
        """What the service must hear after a step, if anything. A step without tokens is reported
        too, or at least one in `HOLD_SECONDS`, since the service takes silence for a hang."""
        news: list[Token | TokenBatch] = [*self._aborted]
        self._aborted.clear()
        for token in tokens:
            run = self._runs.get(token.sequence_id)
            if run is not None and not token.finish_reason:
                run.append(token.token_id)
                continue
            news += [TokenBatch(token.sequence_id, run), token] if run else [token]
            if token.finish_reason:
                self._forget(token.sequence_id)
            elif token.sequence_id in self._unbegun:
                self._unbegun.remove(token.sequence_id)
                self._runs[token.sequence_id] = []
        if now >= self._due:
            news += [TokenBatch(id, run) for id, run in self._runs.items() if run]
            self._runs, self._due = {id: [] for id in self._runs}, now + HOLD_SECONDS
        elif self._runs and not news and not preemptions:
            return None
        return StepOutput(news, kv_used, preemptions)

    def _forget(self, sequence_id: int) -> list[int]:
        self._unbegun.discard(sequence_id)
        return self._runs.pop(sequence_id, [])
