"""Compiles grammars beside the engine's loop, and caches them."""

import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass, field

from cachetools import LRUCache
from llguidance import LLMatcher, LLParserLimits, LLTokenizer

from radixq_shared.errors import first_line
from radixq_worker.engine.grammars.messages import TokenTable
from radixq_worker.engine.grammars.state import GrammarError, GrammarState

CACHED_GRAMMARS = 256
MAX_COMPILE_SECONDS = 5
# A thread cannot be stopped, so a tenant that has this many past their deadline must wait for one.
MAX_OVERDUE = 2
# llguidance recurses along `$ref`s, and an overflow would end the process. Untouched stack is free.
STACK_BYTES = 256 << 20
# llguidance's slices: sets of tokens that a mask allows whole where it can. Ours are whitespace,
# and JSON string text by length. Near a `maxLength`, these save a third over llguidance's own.
_PLAIN = r'[^"\\\x00-\x1F\x7F]'
SLICES = [
    r"[\x20\x0A\x0D\x09]+",
    *(f"{_PLAIN}{{1,{most}}}" for most in (6, 8, 10, 12, 14, 18, 24, 30)),
    f"{_PLAIN}+",
]


@dataclass(frozen=True)
class Compilation:
    future: Future[GrammarState] = field(default_factory=Future)
    started: float = field(default_factory=time.monotonic)

    @property
    def is_overdue(self) -> bool:
        return not self.future.done() and time.monotonic() - self.started > MAX_COMPILE_SECONDS

    def is_source_of(self, state: GrammarState) -> bool:
        is_ready = self.future.done() and not self.future.exception()
        return is_ready and self.future.result().lexer is state.lexer

    def new_state(self) -> GrammarState | None:
        """A state at the grammar's start, once it has compiled. Raises `GrammarError`."""
        if self.future.done():
            if error := self.future.exception():
                raise GrammarError(str(error))
            return self.future.result().fork()
        if self.is_overdue:
            raise GrammarError(f"it is too costly, and did not compile in {MAX_COMPILE_SECONDS} s")
        return None


class GrammarCompiler:
    def __init__(self, token_table: TokenTable) -> None:
        self._cache: LRUCache[tuple[str, str], Compilation] = LRUCache(CACHED_GRAMMARS)
        self._running: list[tuple[str, Compilation]] = []  # with their tenants
        self._tokenizer: LLTokenizer | str  # or why there is none; only grammars then fail
        try:
            self._tokenizer = LLTokenizer(
                token_table.tokenizer, token_table.size, token_table.end_ids, slices=SLICES
            )
        except ValueError as error:
            self._tokenizer = f"the model's tokenizer does not allow it ({first_line(error)})"

    def compile(self, lark: str, tenant: str) -> Compilation:
        """Tenants share no grammars, so that none can detect another's by its speed."""
        if cached := self._cache.get((tenant, lark)):
            return cached
        compilation = self.compile_alone(lark, tenant)
        if (tenant, compilation) in self._running:  # a refusal is not cached
            self._cache[tenant, lark] = compilation
        return compilation

    def forget(self, exhausted: GrammarState) -> None:
        """Drop the compilation that this state came from, so that no new sequence gets it."""
        for key, compilation in list(self._cache.items()):
            if compilation.is_source_of(exhausted):
                del self._cache[key]

    def compile_alone(self, lark: str, tenant: str) -> Compilation:
        compilation = Compilation()
        self._running = [(owner, each) for owner, each in self._running if not each.future.done()]
        if sum(owner == tenant and each.is_overdue for owner, each in self._running) >= MAX_OVERDUE:
            reason = "earlier grammars that were too costly are still compiling; try again later"
            compilation.future.set_exception(GrammarError(reason))
            return compilation
        self._running.append((tenant, compilation))
        # A thread each, so that a costly grammar keeps no other waiting.
        usual = threading.stack_size(STACK_BYTES)
        try:
            arguments = (lark, compilation.future)
            threading.Thread(target=self._compile, args=arguments, daemon=True).start()
        finally:
            threading.stack_size(usual)
        return compilation

    def _compile(self, lark: str, future: Future[GrammarState]) -> None:
        try:
            if isinstance(self._tokenizer, str):
                raise GrammarError(self._tokenizer)
            limits = LLParserLimits(verbose_errors=False)
            matcher = LLMatcher(self._tokenizer, lark, log_level=0, limits=limits)
            future.set_result(GrammarState(matcher, self._tokenizer.eos_token))
        except Exception as error:
            future.set_exception(error)
