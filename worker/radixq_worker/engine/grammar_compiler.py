"""Compiles grammars beside the engine's loop, and remembers them."""

import json
import os
import secrets
import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass, field

import tokenizers
from cachetools import LRUCache
from llguidance import LLMatcher, LLParserLimits, LLTokenizer

from radixq_shared.errors import first_line
from radixq_worker.engine.guide import GrammarError, Guide
from radixq_worker.text.vocabulary import reserved_tokens

CACHED_GRAMMARS = 256
MAX_COMPILE_SECONDS = 5
# A thread cannot be stopped, so a tenant that has this many past their deadline must wait for one.
MAX_OVERDUE = 2
# llguidance recurses along `$ref`s, and an overflow would end the process. Unused, it is free.
STACK_BYTES = 256 << 20
SEQUENCES_PER_COPY = 8
MAX_COPIES = 16


def copies_for(num_sequences: int) -> int:
    """How many copies of a grammar keep the threads busy that compute so many sequences' masks."""
    return min(1 + num_sequences // SEQUENCES_PER_COPY, os.cpu_count() or 1, MAX_COPIES)


@dataclass(frozen=True)
class Compilation:
    future: Future[Guide] = field(default_factory=Future)
    started: float = field(default_factory=time.monotonic)

    @property
    def is_overdue(self) -> bool:
        return not self.future.done() and time.monotonic() - self.started > MAX_COMPILE_SECONDS

    def made(self, guide: Guide) -> bool:
        is_ready = self.future.done() and not self.future.exception()
        return is_ready and self.future.result().lexer is guide.lexer

    def guide(self) -> Guide | None:
        """A new guide at the grammar's start, once there is one. Raises `GrammarError`."""
        if self.future.done():
            if error := self.future.exception():
                raise GrammarError(str(error))
            return self.future.result().fork()
        if self.is_overdue:
            raise GrammarError(f"it is too costly, and did not compile in {MAX_COMPILE_SECONDS} s")
        return None


class GrammarCompiler:
    def __init__(self, backend: tokenizers.Tokenizer, vocab_size: int, end_ids: list[int]) -> None:
        self.end_ids = end_ids
        self._cache: LRUCache[tuple[str, str, int], Compilation] = LRUCache(CACHED_GRAMMARS)
        self._running: list[tuple[str, Compilation]] = []  # with their tenants
        self._tokenizer: LLTokenizer | str  # or why there is none; free requests still work then
        try:
            definition = _with_secret_names(backend, vocab_size)
            self._tokenizer = LLTokenizer(definition, vocab_size, eos_token=end_ids)
        except ValueError as error:
            self._tokenizer = f"the model's tokenizer does not allow it ({first_line(error)})"

    def compile(self, lark: str, tenant: str, copy: int = 0) -> Compilation:
        """Tenants share no grammars, so that none can detect another's by its speed.

        Masks of one copy are computed in turn, and those of different copies in parallel."""
        if cached := self._cache.get((tenant, lark, copy)):
            return cached
        compilation = self._start(lark, tenant)
        if (tenant, compilation) in self._running:  # a refusal holds only for now
            self._cache[tenant, lark, copy] = compilation
        return compilation

    def compile_afresh(self, lark: str, tenant: str, spent: Guide) -> Compilation:
        """A compilation for one sequence alone. That which `spent` came from is forgotten."""
        for key, compilation in list(self._cache.items()):
            if compilation.made(spent):
                del self._cache[key]
        return self._start(lark, tenant)

    def _start(self, lark: str, tenant: str) -> Compilation:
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

    def _compile(self, lark: str, future: Future[Guide]) -> None:
        try:
            if isinstance(self._tokenizer, str):
                raise GrammarError(self._tokenizer)
            limits = LLParserLimits(verbose_errors=False)
            matcher = LLMatcher(self._tokenizer, lark, log_level=0, limits=limits)
            future.set_result(Guide(matcher, self._tokenizer.eos_token))
        except Exception as error:
            future.set_exception(error)


def _with_secret_names(backend: tokenizers.Tokenizer, vocab_size: int) -> str:
    """llguidance tokenises forced text with this, and no such text may become a control token."""
    secret = secrets.token_hex(12)
    names = {text: f"<{secret}:{id}>" for text, id in reserved_tokens(backend).items()}
    definition = json.loads(backend.to_str()) | {"padding": None, "truncation": None}
    definition["added_tokens"] = [
        token | {"content": names.get(token["content"], token["content"])}
        for token in definition["added_tokens"]
        if token["id"] < vocab_size
    ]
    model = definition["model"]
    if isinstance(model["vocab"], dict):
        model["vocab"] = {names.get(text, text): id for text, id in model["vocab"].items()}
    else:
        model["vocab"] = [(names.get(text, text), score) for text, score in model["vocab"]]
    if model.get("unk_token") in names:
        model["unk_token"] = names[model["unk_token"]]
    return json.dumps(definition)
