"""One choice, built up from the engine's tokens."""

import codecs

from radixq_shared.deltas import Delta, Logprobs, Raw
from radixq_shared.jobs import Candidate, Choice, FinishReason, Sampling, TokenLogprobs
from radixq_worker.engine.protocol import Token
from radixq_worker.text.stop_strings import StopMatcher
from radixq_worker.text.vocabulary import Vocabulary


class Answer:
    """The deltas that `push` returns always add up to the `choice`."""

    def __init__(self, index: int, sampling: Sampling, vocabulary: Vocabulary, chat: bool) -> None:
        self.token_ids: list[int] = []
        self.finish_reason: FinishReason | None = None
        self._index = index
        self._sampling = sampling
        self._vocabulary = vocabulary
        self._drop_space = chat and vocabulary.drops_leading_space
        self._utf8 = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._stops = StopMatcher(sampling.stop)
        self._pieces: list[str] = []
        self._num_decoded = self._num_released = 0  # characters
        self._logprobs: list[TokenLogprobs] = []
        self._held_logprobs: list[tuple[TokenLogprobs, int]] = []  # with where its text ends

    def push(self, token: Token) -> Delta:
        self.token_ids.append(token.token_id)
        self.finish_reason = token.finish_reason
        text = self._decode(token)
        if self._sampling.stop and len(self.token_ids) > self._sampling.min_tokens:
            text = self._stops.feed(text)
            if self._stops.stopped:
                self.finish_reason = "stop"
            elif self.finish_reason:
                text += self._stops.flush()
        self._pieces.append(text)
        self._num_released += len(text)
        logprobs = None if token.logprobs is None else self._release_logprobs()
        offset = len(self.token_ids) - 1
        said_more = token.finish_reason or token.logprobs
        raw = Raw(token.finish_reason, token.logprobs) if said_more else None
        return Delta(self._index, offset, [token.token_id], text, logprobs, self.finish_reason, raw)

    def replay(self, delta: Delta) -> None:
        """Take a token from an earlier attempt, and end up as that attempt's answer was."""
        [token_id], raw = delta.token_ids, delta.raw or Raw(None, None)
        self.push(Token(-1, token_id, 0, raw.finish_reason, raw.logprobs))

    def choice(self) -> Choice:
        logprobs = None if self._sampling.top_logprobs is None else self._logprobs
        return Choice("".join(self._pieces), self.token_ids, logprobs, self.finish_reason)

    def _decode(self, token: Token) -> str:
        is_stop_token = token.finish_reason == "stop"
        silent = is_stop_token or token.token_id in self._vocabulary.control_ids
        data = b"" if silent else self._vocabulary.spellings[token.token_id]
        if self._drop_space and data:
            data, self._drop_space = data.removeprefix(b" "), False
        text = self._utf8.decode(data, final=token.finish_reason is not None)
        if token.logprobs is not None and not is_stop_token:
            entry = self._spell(token.token_id, token.logprobs)
            self._held_logprobs.append((entry, self._num_decoded + max(len(text), 1)))
        self._num_decoded += len(text)
        return text

    def _spell(self, token_id: int, logprobs: Logprobs) -> TokenLogprobs:
        spellings = self._vocabulary.spellings
        top = zip(logprobs.top_ids, logprobs.top, strict=True)
        return TokenLogprobs(
            chosen=Candidate(spellings[token_id], logprobs.chosen),
            top=[Candidate(spellings[id], logprob) for id, logprob in top],
            text_offset=self._num_decoded,
        )

    def _release_logprobs(self) -> list[TokenLogprobs]:
        """A token's entry goes out with the last of its text, so it gives no stop string away."""
        held, released = self._held_logprobs, self._num_released
        if self._stops.stopped:
            ready = [entry for entry, _ in held if entry.text_offset < released]
        else:
            ready = [entry for entry, end in held if end <= released or self.finish_reason]
        del held[: len(ready)]
        self._logprobs += ready
        return ready
