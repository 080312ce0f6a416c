"""Keeps a grammar that is too costly to compile from ever reaching the engine."""

import hashlib
import subprocess
import sys
import threading
from collections import deque
from multiprocessing.connection import Pipe

from cachetools import LRUCache, cached
from msgspec.structs import replace

from radixq_worker.engine.protocol import MAX_COMPILE_SECONDS, MAX_GRAMMAR_BYTES, Grammar
from radixq_worker.text.schemas.reading import unenforceable

COMMAND = (sys.executable, "-P", "-m", "radixq_worker.engine.grammars.probe")
REMEMBERED_GRAMMARS = 4096


class GrammarCosts:
    """Several threads share it. Probes are started when they are first needed, and then kept."""

    def __init__(self) -> None:
        self._idle: deque[_Probe] = deque()
        # Tenants share no results, so that none can detect another's grammar by its speed.
        self._memory_of = cached(
            LRUCache(REMEMBERED_GRAMMARS),
            key=lambda tenant, lark: (tenant, hashlib.sha256(lark.encode()).digest()),
            condition=threading.Condition(),
        )(self._measure)

    def measured(self, grammar: Grammar, tenant: str) -> Grammar:
        """The grammar with its `memory`. Raises `RequestError` if it is too costly."""
        if (memory := self._memory_of(tenant, grammar.lark)) is None:
            limits = f"{MAX_COMPILE_SECONDS} s and {MAX_GRAMMAR_BYTES >> 20} MiB"
            problem = f"it is too costly to compile in {limits}; make it smaller or simpler"
            raise unenforceable(grammar.param, problem)
        return replace(grammar, memory=memory)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _measure(self, tenant: str, lark: str) -> int | None:
        probe = self._take()
        try:
            memory = probe.measure(lark)
        except BaseException:
            probe.close()
            raise
        self._idle.append(probe)
        return memory

    def _take(self) -> "_Probe":
        while True:
            try:
                probe = self._idle.pop()
            except IndexError:
                return _Probe()
            if probe.is_alive:
                return probe
            probe.close()


class _Probe:
    def __init__(self) -> None:
        self._connection, theirs = Pipe()
        with theirs:
            fd = theirs.fileno()
            # In a session of its own, so that Ctrl-C leaves it to the worker's drain.
            self._process = subprocess.Popen(
                [*COMMAND, str(fd)], pass_fds=[fd], start_new_session=True
            )

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def measure(self, lark: str) -> int | None:
        self._connection.send(lark)
        memory: int | None = self._connection.recv()
        return memory

    def close(self) -> None:
        self._connection.close()
        self._process.wait()
