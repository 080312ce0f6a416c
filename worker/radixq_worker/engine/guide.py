"""Holding sequences to their grammars, one token at a time."""

import copy
import re
from collections import defaultdict, deque
from collections.abc import Sequence as Items
from itertools import chain

import numpy as np
from llguidance import LLExecutor, LLMatcher
from llguidance.numpy import fill_next_token_bitmask_par
from numpy.typing import NDArray


class GrammarError(Exception):
    """A grammar is invalid, or has used more than its share of work. The message says which."""


class Exhausted(GrammarError):
    """The matcher has given up. That may be the fault of another sequence with the same lexer."""


class Guide:
    """One sequence's place in its grammar.

    The matcher runs ahead over whatever is `forced`. So a run is tokenised once, and its tokens
    are the same whether they are appended together or sampled one by one.

    Forks share their lexer: the states that it has built, its budget, its failure and its lock.
    """

    def __init__(self, matcher: LLMatcher, end_id: int) -> None:
        self.matcher = matcher
        self.forced: deque[int] = deque()
        self._end_id = end_id
        self.lexer = object()  # stands for it, and forks inherit this
        # Some grammars only fail here. It also does most of the look-ahead's work, and unlike that
        # it lets go of the interpreter's lock.
        matcher.compute_bitmask()
        self._look_ahead()
        if not self.forced:
            self._check()

    def fork(self) -> "Guide":
        twin = copy.copy(self)
        twin.matcher, twin.forced = self.matcher.deep_copy(), self.forced.copy()
        return twin

    def advance(self, token_id: int) -> None:
        if not self.forced:
            if not self.matcher.consume_token(token_id):
                self._check()
        elif self.forced.popleft() != token_id:
            raise GrammarError("the model ruled out the only token that may follow")
        if not self.forced:
            self._look_ahead()

    def _check(self) -> None:
        if self.matcher.is_error():
            raise Exhausted(_reason(self.matcher.get_error()))

    def _look_ahead(self) -> None:
        if run := self.matcher.compute_ff_tokens():
            # An endless run exhausts the matcher, but the answer's room may well end before it.
            self.matcher.consume_tokens(run)
            self.forced += run
        elif self.matcher.is_stopped():
            self._check()
            self.forced.append(self._end_id)


def fill_masks(guides: Items[Guide | None], masks: NDArray[np.int32], executor: LLExecutor) -> None:
    """In each guide's row, set the bit of each token that it allows. `None` allows all."""
    # Each thread takes a stretch of the list, so those that share a lock are kept together.
    choosing: defaultdict[object, list[tuple[LLMatcher, int]]] = defaultdict(list)
    forced: dict[int, int] = {}
    for row, guide in enumerate(guides):
        if guide is None:
            masks[row] = -1
        elif guide.forced:
            forced[row] = guide.forced[0]
        else:
            choosing[guide.lexer].append((guide.matcher, row))
    if forced:
        rows, tokens = np.array([list(forced), list(forced.values())], np.int32)
        masks[rows] = 0
        masks[rows, tokens // 32] = 1 << tokens % 32
    if choosing:
        fill_next_token_bitmask_par(executor, list(chain(*choosing.values())), masks)


def _reason(error: str) -> str:
    """llguidance's error, without the places and excerpts of a grammar that the user never saw."""
    if error.startswith("NoExtension"):
        return "no text satisfies it"
    if re.search(r"fuel|too (large|big|many|complex)", error.partition("\n")[0], re.IGNORECASE):
        return "it is too costly; make it smaller or simpler"
    if fault := re.search(r"^error: (.*)", error, re.MULTILINE):
        return f"in a regex, {fault[1]}"
    first = error.partition("\n")[0]
    first = re.sub(r"^at \d+\(\d+\): (failed to compile JSON schema: )?|\. Enable .*", "", first)
    return first[:500].removesuffix(".")
