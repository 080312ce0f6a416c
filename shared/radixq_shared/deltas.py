"""An answer in pieces. Checkpoints store them, so the rules of `jobs.py` apply here too."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from msgspec import Struct

from radixq_shared.jobs import Choice, Echo, FinishReason, Outcome, TokenLogprobs, ToolCall, Usage


class Logprobs(Struct, frozen=True, array_like=True, gc=False):
    chosen: float
    top_ids: list[int]
    top: list[float]


class Raw(Struct, frozen=True, array_like=True, gc=False):
    """What the engine said with a token. A client may hear it later, but a successor needs it."""

    finish_reason: FinishReason | None
    logprobs: Logprobs | None
    context: int | None = None  # with a first token: the length that the prompt was truncated for


class CallDelta(Struct, frozen=True, array_like=True):
    """More of a tool call's arguments. The first of each call has its id, name and place."""

    index: int
    arguments: str
    id: str = ""
    name: str = ""
    text_offset: int | None = None  # how much of the choice's text came before the call


def join_calls(pieces: Iterable[CallDelta]) -> list[ToolCall]:
    calls: defaultdict[int, list[CallDelta]] = defaultdict(list)
    for piece in pieces:
        calls[piece.index].append(piece)
    return [
        ToolCall(call[0].id, call[0].name, "".join(piece.arguments for piece in call))
        for call in calls.values()
    ]


def placed_calls(choice: Choice) -> list[CallDelta]:
    """Each of a choice's calls as one piece, with its place in the text."""
    offsets = choice.call_offsets or [len(choice.text)] * len(choice.tool_calls)
    return [
        CallDelta(index, call.arguments, call.id, call.name, offset)
        for index, (call, offset) in enumerate(zip(choice.tool_calls, offsets, strict=True))
    ]


def in_order(text: str, offset: int, calls: Sequence[CallDelta]) -> Iterator[str | CallDelta]:
    """Text and calls as the model wrote them. `offset` is where this text begins in the reply."""
    done = 0
    for call in calls:
        if call.id:
            end = len(text) if call.text_offset is None else call.text_offset - offset
            if end > done:
                yield text[done:end]
                done = end
        yield call
    if done < len(text):
        yield text[done:]


class Delta(Struct, frozen=True, array_like=True, gc=False):
    """What one choice gained: from a worker, at most a token. `offset` counts those before it."""

    choice: int
    offset: int
    token_ids: list[int]
    text: str
    logprobs: Sequence[TokenLogprobs] | None = None
    finish_reason: FinishReason | None = None
    raw: Raw | None = None
    reasoning: str = ""
    calls: Sequence[CallDelta] = ()
    echo: Echo | None = None
    vector: bytes = b""  # as the engine gave it, for a successor
    usage: Usage | None = None  # of the job's prompts, with the first delta of a streamed choice


@dataclass
class _Extent:
    token_ids: list[int] = field(default_factory=list)
    characters: int = 0
    logprobs: int = 0
    finished: bool = False
    reasoning: int = 0
    arguments: dict[int, int] = field(default_factory=dict)  # characters, by call
    echoed: bool = False


class Transcript:
    """How much of each choice a client has been shown."""

    def __init__(self) -> None:
        self._extents: defaultdict[int, _Extent] = defaultdict(_Extent)

    @property
    def offsets(self) -> dict[int, int]:
        """Where each choice's next delta must begin."""
        return {choice: len(extent.token_ids) for choice, extent in self._extents.items()}

    def is_past(self, delta: Delta) -> bool:
        return delta.offset < len(self._extents[delta.choice].token_ids)

    def extend(self, delta: Delta) -> bool:
        """Add a delta unless it would leave a gap or repeat a token, and say whether it did."""
        extent = self._extents[delta.choice]
        if (
            delta.offset != len(extent.token_ids)
            or extent.finished
            or (delta.echo and extent.echoed)
        ):
            return False
        extent.token_ids += delta.token_ids
        extent.characters += len(delta.text)
        extent.logprobs += len(delta.logprobs or ())
        extent.finished = delta.finish_reason is not None
        extent.reasoning += len(delta.reasoning)
        for call in delta.calls:
            extent.arguments[call.index] = extent.arguments.get(call.index, 0) + len(call.arguments)
        extent.echoed |= delta.echo is not None
        return True

    def remainder(self, outcome: Outcome) -> list[Delta] | None:
        """The rest of each choice, or None if the outcome is another text than was begun here."""
        choices = list(enumerate(outcome.choices))
        if not all(self._begins(*each) for each in choices):
            return None
        usage = Usage(outcome.usage.prompt_tokens, outcome.usage.cached_tokens)
        return [self._rest(i, c, usage) for i, c in choices if not self._extents[i].finished]

    def _begins(self, index: int, choice: Choice) -> bool:
        begun = self._extents[index].token_ids
        return choice.token_ids[: len(begun)] == begun

    def _rest(self, index: int, choice: Choice, usage: Usage) -> Delta:
        extent = self._extents[index]
        offset, calls = len(extent.token_ids), []
        for call in placed_calls(choice):
            if call.index not in extent.arguments:
                calls.append(call)
            elif rest := call.arguments[extent.arguments[call.index] :]:
                calls.append(CallDelta(call.index, rest))
        return Delta(
            index,
            offset,
            choice.token_ids[offset:],
            choice.text[extent.characters :],
            None if choice.logprobs is None else choice.logprobs[extent.logprobs :],
            choice.finish_reason,
            reasoning=choice.reasoning[extent.reasoning :],
            calls=calls,
            echo=None if extent.echoed else choice.echo,
            usage=None if offset else usage,
        )
