"""The engine's side of its sequences' grammars."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from radixq_worker.engine.grammars.masker_client import MaskerClient
from radixq_worker.engine.grammars.messages import (
    Advance,
    Close,
    Command,
    GrammarFailure,
    Open,
    Place,
    Poll,
    Preview,
    Reply,
)
from radixq_worker.engine.grammars.state import RULED_OUT
from radixq_worker.engine.plan import Ints
from radixq_worker.engine.scheduling.sequence import Sequence
from radixq_worker.engine.scheduling.step import Chunk

# Each masker compiles a grammar for itself, so another is used only once all have this many.
LIGHT_LOAD = 4

Outcome = tuple[Sequence, GrammarFailure | None]


@dataclass(eq=False)
class _Masker:
    client: MaskerClient
    load: int = 0  # sequences
    unsent: list[Command] = field(default_factory=list)


@dataclass
class _Constrained:
    sequence: Sequence
    masker: _Masker
    forced: deque[int] = field(default_factory=deque)


class GrammarManager:
    """Assigns each sequence to a masker. They all work at once, and a forced token needs none."""

    def __init__(self, clients: Iterable[MaskerClient]) -> None:
        self._maskers = [_Masker(client) for client in clients]
        self._open: dict[int, _Constrained] = {}
        self._compiling: dict[int, _Constrained] = {}
        self._unplaced: list[_Constrained] = []  # whose rows do not hold their masks yet

    @property
    def any_compiling(self) -> bool:
        return bool(self._compiling)

    def open(self, sequence: Sequence, alone: bool = False) -> None:
        request = sequence.request
        masker = min(self._maskers, key=lambda each: max(each.load + 1, LIGHT_LOAD))
        assert request.grammar
        answer = request.resumed.get(sequence.choice, [])
        lark, memory = request.grammar.lark, request.grammar.memory
        masker.unsent.append(Open(sequence.id, lark, request.tenant, answer, alone, memory))
        masker.load += 1
        self._open[sequence.id] = self._compiling[sequence.id] = _Constrained(sequence, masker)

    def compiled(self) -> Iterator[Outcome]:
        """The sequences whose grammars have now compiled, or failed to."""
        maskers = {each.masker for each in self._compiling.values()}
        for masker in maskers:
            masker.unsent.append(Poll())
        for reply in self._receive(self._send(maskers)):
            del self._compiling[reply.sequence_id]
            yield self._apply(reply)

    def close(self, sequence_id: int) -> None:
        if closed := self._open.pop(sequence_id, None):
            self._compiling.pop(sequence_id, None)
            closed.masker.unsent.append(Close(sequence_id))
            closed.masker.load -= 1

    def admit(self, sequence_id: int) -> None:
        """The sequence has been given a row."""
        if admitted := self._open.get(sequence_id):
            self._unplaced.append(admitted)

    def forced(self, sequence: Sequence) -> deque[int]:
        """The tokens that must come next. A caller that appends one without `advance` pops it."""
        return self._open[sequence.id].forced

    def advance(self, sampled: Mapping[Sequence, int]) -> Iterator[Outcome]:
        """Take each sequence's token. Forced tokens are reported first, while the maskers work."""
        maskers, outcomes = self._place(), []
        for sequence, token_id in sampled.items():
            own = self._open[sequence.id]
            if own.forced:
                is_right = own.forced.popleft() == token_id
                failure = None if is_right else GrammarFailure(sequence.id, RULED_OUT)
                outcomes.append((sequence, failure))
            else:
                own.masker.unsent.append(Advance(sequence.id, token_id, sequence.row))
                maskers.add(own.masker)
        self._send(maskers)
        yield from outcomes
        yield from map(self._apply, self._receive(maskers))

    def mask_rules(self, chunks: list[Chunk], draft_mask: int) -> Ints:
        """`Constraints.mask_rules`. When it returns the masks are written, and none changes until
        the tokens that are sampled with them have been read. Drafts' begin at `draft_mask`."""
        maskers = self._place()
        masks: list[int] = []
        only: list[int] = []
        for chunk in chunks:
            sequence, own = chunk.sequence, self._open.get(chunk.sequence.id)
            if own and chunk.drafts:
                drafts = chunk.drafts.token_ids
                forced = list(islice(own.forced, len(drafts) + 1))
                if free := drafts[len(forced) :]:
                    own.masker.unsent.append(Preview(sequence.id, free, sequence.row, draft_mask))
                    maskers.add(own.masker)
                in_turn = [*[-1] * len(forced), sequence.row, *draft_mask + np.arange(len(free))]
                masks += in_turn[: len(drafts) + 1]
                only += forced + [-1] * (len(drafts) + 1 - len(forced))
                draft_mask += len(free)
            elif own:
                masks.append(-1 if own.forced else sequence.row)
                only.append(own.forced[0] if own.forced else -1)
            else:
                masks += (unconstrained := [-1] * (1 + chunk.num_drafts))
                only += unconstrained
        for masker in self._send(maskers):
            masker.client.receive()
        rules = np.array([masks, only], np.int32).T
        self._wait_for_masks()
        return rules

    def _place(self) -> set[_Masker]:
        placed, self._unplaced = [each for each in self._unplaced if each.sequence.row >= 0], []
        if placed:
            self._wait_for_masks()  # a masker may still be writing for the row's last sequence
        for each in placed:
            each.masker.unsent.append(Place(each.sequence.id, each.sequence.row))
        return {each.masker for each in placed}

    def _wait_for_masks(self) -> None:
        for masker in self._maskers:
            masker.client.wait_for_masks()

    def _send(self, maskers: set[_Masker]) -> set[_Masker]:
        for masker in maskers:
            commands, masker.unsent = masker.unsent, []
            masker.client.send(commands)
        return maskers

    def _receive(self, maskers: Iterable[_Masker]) -> Iterator[Reply]:
        for masker in maskers:
            yield from masker.client.receive()

    def _apply(self, reply: Reply) -> Outcome:
        own = self._open[reply.sequence_id]
        if isinstance(reply, GrammarFailure):
            return own.sequence, reply
        own.forced += reply.token_ids
        return own.sequence, None
