"""Following one sequence through its grammar."""

import copy
import re

from llguidance import LLMatcher

RULED_OUT = "the model ruled out the only token that may follow"
# A grammar can force hundreds of thousands of tokens, and most answers have no room for them.
MAX_TAKEN = 1024


class GrammarError(Exception):
    """A grammar is invalid, or has used more than its share of work. The message says which."""


class Exhausted(GrammarError):
    """The matcher has given up. That may be the fault of another sequence with the same lexer."""


class GrammarState:
    """One sequence's place in its grammar.

    The matcher moves ahead over forced text. So that text is tokenised once, and its tokens are
    the same whether the engine jumps forward or samples them one by one.

    Forks share their lexer: the states that it has built, its budget, its failure and its lock.
    """

    def __init__(self, matcher: LLMatcher, end_id: int) -> None:
        self.matcher = matcher
        self._forced: list[int] = []  # forks share it, so it is replaced but never changed
        self._passed = 0  # how many of those the sequence has
        self._end_id = end_id
        self.lexer = object()  # identifies the lexer; forks inherit it
        self.is_alone = False  # no other sequence has a fork
        # Some grammars fail only here. This also does most of the look-ahead's work, and unlike the
        # look-ahead it releases the interpreter's lock.
        matcher.compute_bitmask()
        self._look_ahead()

    def fork(self) -> "GrammarState":
        forked = copy.copy(self)
        forked.matcher = self.matcher.deep_copy()
        return forked

    @property
    def next_forced(self) -> int | None:
        return self._forced[self._passed] if self._passed < len(self._forced) else None

    def advance(self, token_id: int) -> None:
        if (forced := self.next_forced) is None:
            if not self.matcher.consume_token(token_id):
                self._check()
            self._look_ahead()
        elif forced == token_id:
            self._passed += 1
        else:
            raise GrammarError(RULED_OUT)

    def take_forced(self) -> list[int]:
        """Hand forced tokens to the caller, whose next `advance` is with the token after them."""
        taken = self._forced[self._passed : self._passed + MAX_TAKEN]
        self._passed += len(taken)
        return taken

    def _check(self) -> None:
        if self.matcher.is_error():
            raise Exhausted(_reason(self.matcher.get_error()))

    def _look_ahead(self) -> None:
        forced = self.matcher.compute_ff_tokens()
        self._forced, self._passed = forced, 0
        if forced:
            self.matcher.consume_tokens(forced)
        if not self.matcher.is_stopped():
            return
        if not self.matcher.is_error():
            forced.append(self._end_id)
        elif not forced:  # endless forced text exhausts it, but the answer may end first
            self._check()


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
