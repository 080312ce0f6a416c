"""The engine's side of its sequences' grammars."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from collections.abc import Sequence as Items
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from radixq_worker.engine.grammars.masker_client import MaskerClient
from radixq_worker.engine.grammars.messages import (
    Advance,
    Close,
    Command,
    GrammarFailure,
    Open,
    Place,
    Poll,
    Reply,
)
from radixq_worker.engine.grammars.state import RULED_OUT
from radixq_worker.engine.runner.transfer import upload
from radixq_worker.engine.scheduling.sequence import Sequence

# Each masker compiles a grammar for itself, so another is used only once they all have this many.
LIGHT_LOAD = 4

Verdict = tuple[Sequence, GrammarFailure | None]


@dataclass(eq=False)
class _Desk:
    """A masker, and the orders that will go to it next."""

    link: MaskerClient
    load: int = 0
    commands: list[Command] = field(default_factory=list)


@dataclass
class _Guide:
    sequence: Sequence
    desk: _Desk
    forced: deque[int] = field(default_factory=deque)


class GrammarManager:
    """Deals sequences among maskers, which all work at once. A forced token needs none of them."""

    def __init__(self, links: Items[MaskerClient], masks: Tensor) -> None:
        self._masks = masks
        self._desks = [_Desk(link) for link in links]
        self._guides: dict[int, _Guide] = {}
        self._opening: dict[int, _Guide] = {}
        self._unplaced: list[_Guide] = []  # whose rows do not hold their masks yet

    @property
    def any_opening(self) -> bool:
        return bool(self._opening)

    def open(self, sequence: Sequence, alone: bool = False) -> None:
        request = sequence.request
        desk = min(self._desks, key=lambda each: max(each.load + 1, LIGHT_LOAD))
        assert request.grammar
        answer = request.resumed.get(sequence.choice, [])
        desk.commands.append(Open(sequence.id, request.grammar.lark, request.tenant, answer, alone))
        desk.load += 1
        self._guides[sequence.id] = self._opening[sequence.id] = _Guide(sequence, desk)

    def opened(self) -> Iterator[Verdict]:
        """The sequences whose grammars have now compiled, or failed to."""
        desks = {guide.desk for guide in self._opening.values()}
        for desk in desks:
            desk.commands.append(Poll())
        for reply in self._receive(self._send(desks)):
            del self._opening[reply.sequence_id]
            yield self._note(reply)

    def close(self, sequence_id: int) -> None:
        if guide := self._guides.pop(sequence_id, None):
            self._opening.pop(sequence_id, None)
            guide.desk.commands.append(Close(sequence_id))
            guide.desk.load -= 1

    def admit(self, sequence: Sequence) -> None:
        """A sequence has been given a row."""
        if guide := self._guides.get(sequence.id):
            self._unplaced.append(guide)

    def forced(self, sequence: Sequence) -> deque[int]:
        """The tokens that must come next. Whoever appends one without `advance` takes it off."""
        return self._guides[sequence.id].forced

    def advance(self, sampled: Mapping[Sequence, int]) -> Iterator[Verdict]:
        """Take a token from each. Those that had no choice come first, while the maskers work."""
        desks, verdicts = self._place(), []
        for sequence, token_id in sampled.items():
            guide = self._guides[sequence.id]
            if guide.forced:
                is_right = guide.forced.popleft() == token_id
                verdicts.append(
                    (sequence, None if is_right else GrammarFailure(sequence.id, RULED_OUT))
                )
            else:
                guide.desk.commands.append(Advance(sequence.id, token_id, sequence.row))
                desks.add(guide.desk)
        self._send(desks)
        yield from verdicts
        yield from map(self._note, self._receive(desks))

    def rules(self, sequences: Items[Sequence], device: torch.device) -> tuple[Tensor, Tensor]:
        """The masks and rules that `apply_token_bitmask` takes. It waits for the maskers.
        No mask changes again until the tokens that come of these have been read."""
        for desk in self._send(self._place()):
            desk.link.receive()
        which, only = [-1] * len(sequences), [-1] * len(sequences)
        for index, sequence in enumerate(sequences):
            if guide := self._guides.get(sequence.id):
                if guide.forced:
                    only[index] = guide.forced[0]
                else:
                    which[index] = sequence.row
        rows = [row for row in which if row >= 0] or [0]
        first, last = min(rows), max(rows)
        rules = np.column_stack([np.maximum(np.array(which) - first, -1), only])
        uploaded = upload(rules.astype(np.int32), device)
        self._wait_for_masks()
        return self._masks[first : last + 1].to(device, non_blocking=True), uploaded

    def _place(self) -> set[_Desk]:
        guides, self._unplaced = [each for each in self._unplaced if each.sequence.row >= 0], []
        if guides:
            self._wait_for_masks()  # one may be for the last sequence to have had the row
        for guide in guides:
            guide.desk.commands.append(Place(guide.sequence.id, guide.sequence.row))
        return {guide.desk for guide in guides}

    def _wait_for_masks(self) -> None:
        for desk in self._desks:
            desk.link.wait_for_masks()

    def _send(self, desks: set[_Desk]) -> set[_Desk]:
        for desk in desks:
            commands, desk.commands = desk.commands, []
            desk.link.send(commands)
        return desks

    def _receive(self, desks: Iterable[_Desk]) -> Iterator[Reply]:
        for desk in desks:
            yield from desk.link.receive()

    def _note(self, reply: Reply) -> Verdict:
        guide = self._guides[reply.sequence_id]
        if isinstance(reply, GrammarFailure):
            return guide.sequence, reply
        guide.forced += reply.token_ids
        return guide.sequence, None
