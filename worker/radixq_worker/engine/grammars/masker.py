"""All the work on the grammars of some sequences."""

import time
from collections.abc import Iterator

import numpy as np
from llguidance.numpy import fill_next_token_bitmask
from numpy.typing import NDArray

from radixq_worker.engine.grammars.compiler import Compilation, GrammarCompiler
from radixq_worker.engine.grammars.messages import (
    Advance,
    Close,
    Failure,
    Forced,
    Open,
    Order,
    Place,
    Poll,
    Report,
)
from radixq_worker.engine.grammars.state import Exhausted, GrammarError, Parse

Masks = NDArray[np.int32]  # a row for each running sequence, with a bit for each token
# The engine waits for a `Poll`, and opening a resumed answer replays it. Others get the next one.
POLL_SECONDS = 0.02


class Masker:
    """Keeps each sequence's row filled with the mask of its next choice. The engine sees to the
    forced tokens that come before that.

    It reports first and writes masks after, so that the engine can work on the reports meanwhile.
    """

    def __init__(self, compiler: GrammarCompiler, masks: Masks) -> None:
        self._compiler = compiler
        self._masks = masks
        self._opening: dict[int, tuple[Open, Compilation]] = {}
        self._parses: dict[int, Parse] = {}
        self._unwritten: list[tuple[Parse, int]] = []  # with their rows

    def obey(self, orders: list[Order]) -> list[Report]:
        reports: list[Report] = []
        for order in orders:
            match order:
                case Advance(sequence_id, token_id, row):
                    reports.append(self._follow(sequence_id, [token_id]))
                    if row >= 0:
                        self._unwritten.append((self._parses[sequence_id], row))
                case Place(sequence_id, row):
                    self._unwritten.append((self._parses[sequence_id], row))
                case Open(sequence_id, lark, tenant, _, alone):
                    compile = self._compiler.compile_alone if alone else self._compiler.compile
                    self._opening[sequence_id] = order, compile(lark, tenant)
                case Poll():
                    reports += self._poll()
                case Close(sequence_id):
                    self._opening.pop(sequence_id, None)
                    self._parses.pop(sequence_id, None)
        return reports

    def write_masks(self) -> None:
        """If a matcher gives up here, whatever is then chosen fails to advance it."""
        for parse, row in self._unwritten:
            if (only := parse.next_forced) is None:
                fill_next_token_bitmask(parse.matcher, self._masks, row)
            else:  # the run goes on beyond what was reported
                self._masks[row] = 0
                self._masks[row].view(np.uint32)[only // 32] = 1 << only % 32
        self._unwritten.clear()

    def _poll(self) -> Iterator[Report]:
        deadline = time.monotonic() + POLL_SECONDS
        for report in filter(None, map(self._try_opening, list(self._opening))):
            yield report
            if time.monotonic() >= deadline:
                return

    def _try_opening(self, sequence_id: int) -> Report | None:
        order, compilation = self._opening[sequence_id]
        try:
            if not (parse := compilation.parse()):
                return None
        except GrammarError as error:
            del self._opening[sequence_id]
            return Failure(sequence_id, str(error))
        del self._opening[sequence_id]
        self._parses[sequence_id], parse.is_alone = parse, order.alone
        return self._follow(sequence_id, order.answer)

    def _follow(self, sequence_id: int, token_ids: list[int]) -> Report:
        parse = self._parses[sequence_id]
        try:
            for token_id in token_ids:
                parse.advance(token_id)
        except Exhausted as error:
            self._compiler.forget(parse)
            return Failure(sequence_id, str(error), may_retry=not parse.is_alone)
        except GrammarError as error:
            return Failure(sequence_id, str(error))
        return Forced(sequence_id, parse.take_forced())
