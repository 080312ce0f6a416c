"""Compiles grammars beside the engine's loop, and caches them."""

import math
import os
import threading
import time
from concurrent.futures import Future, wait
from dataclasses import dataclass, field

from cachetools import LRUCache
from llguidance import LLMatcher, LLParserLimits, LLTokenizer

from radixq_shared.errors import first_line
from radixq_shared.fair_executor import FairExecutor
from radixq_worker.engine.grammars.messages import TokenTable
from radixq_worker.engine.grammars.state import GrammarError, GrammarState
from radixq_worker.engine.protocol import MAX_COMPILE_SECONDS

CACHED_GRAMMARS = 256
CACHE_BYTES = 512 << 20
MAX_THREADS = 4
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

_STACK_SIZE_LOCK = threading.Lock()  # the size is a setting of the whole process


@dataclass(eq=False)
class Compilation:
    memory: int
    future: Future[GrammarState] = field(default_factory=Future)
    started: float = math.inf  # until it has its turn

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
        self._cache: LRUCache[tuple[str, str], Compilation] = LRUCache(
            CACHE_BYTES, lambda each: max(each.memory, CACHE_BYTES // CACHED_GRAMMARS)
        )
        self._turns = FairExecutor(min(os.cpu_count() or 1, MAX_THREADS), "grammars")
        self._running: list[tuple[str, Compilation]] = []  # with their tenants
        self._tokenizer: LLTokenizer | str  # or why there is none; only grammars then fail
        try:
            self._tokenizer = LLTokenizer(
                token_table.tokenizer, token_table.size, token_table.end_ids, slices=SLICES
            )
        except ValueError as error:
            self._tokenizer = f"the model's tokenizer does not allow it ({first_line(error)})"

    def compile(self, lark: str, tenant: str, memory: int = 0) -> Compilation:
        """Tenants share no grammars, so that none can detect another's by its speed."""
        if cached := self._cache.get((tenant, lark)):
            return cached
        compilation = self.compile_alone(lark, tenant, memory)
        if (tenant, compilation) in self._running:  # a refusal is not cached
            self._cache[tenant, lark] = compilation
        return compilation

    def forget(self, exhausted: GrammarState) -> None:
        """Drop the compilation that this state came from, so that no new sequence gets it."""
        for key, compilation in list(self._cache.items()):
            if compilation.is_source_of(exhausted):
                del self._cache[key]

    def compile_alone(self, lark: str, tenant: str, memory: int = 0) -> Compilation:
        compilation = Compilation(memory)
        self._running = [(owner, each) for owner, each in self._running if not each.future.done()]
        if sum(owner == tenant and each.is_overdue for owner, each in self._running) >= MAX_OVERDUE:
            reason = "earlier grammars that were too costly are still compiling; try again later"
            compilation.future.set_exception(GrammarError(reason))
            return compilation
        self._running.append((tenant, compilation))
        self._turns.submit(tenant, self._take_turn, lark, compilation)
        return compilation

    def _take_turn(self, lark: str, compilation: Compilation) -> None:
        """An overdue compilation goes on, but gives up its turn."""
        compilation.started = time.monotonic()
        wait([start_compiling(lark, self._tokenizer, compilation.future)], MAX_COMPILE_SECONDS)


def start_compiling(
    lark: str, tokenizer: LLTokenizer | str, future: Future[GrammarState] | None = None
) -> Future[GrammarState]:
    """On a thread of its own, with a deep stack. A `tokenizer` that is text is an error."""
    result = future or Future()

    def compile() -> None:
        try:
            if isinstance(tokenizer, str):
                raise GrammarError(tokenizer)
            limits = LLParserLimits(verbose_errors=False)
            matcher = LLMatcher(tokenizer, lark, log_level=0, limits=limits)
            result.set_result(GrammarState(matcher, tokenizer.eos_token))
        except BaseException as error:  # a panic in Rust would otherwise end the engine
            result.set_exception(error)

    with _STACK_SIZE_LOCK:
        usual = threading.stack_size(STACK_BYTES)
        try:
            threading.Thread(target=compile, daemon=True).start()
        except RuntimeError as error:  # there is no memory for its stack
            result.set_exception(error)
        finally:
            threading.stack_size(usual)
    return result
