"""Measures what grammars cost: `python -m radixq_worker.engine.grammars.probe SOCKET_FD`.

llguidance's budgets miss some costs, and a thread can be neither capped nor stopped. So each
grammar is first compiled in a fork of this small process, under the kernel's limits.
"""

import math
import os
import re
import resource
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from llguidance import LLTokenizer

from radixq_worker.engine.grammars.compiler import STACK_BYTES, start_compiling
from radixq_worker.engine.protocol import MAX_COMPILE_SECONDS, MAX_GRAMMAR_BYTES

# A model's tables would make each fork slow. With a token for each byte, any control token will do.
_TOKEN_ID = re.compile(r"<\[\d+\]>")
_ANY_CONTROL_TOKEN = "<[256]>"


def main(socket_fd: int) -> None:
    service, tokenizer = Connection(socket_fd), LLTokenizer("byte")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    baseline = _peak_memory('start: "a"', tokenizer)
    with suppress(EOFError, ConnectionError):
        while True:
            peak = _peak_memory(_TOKEN_ID.sub(_ANY_CONTROL_TOKEN, service.recv()), tokenizer)
            is_too_costly = peak > baseline + MAX_GRAMMAR_BYTES
            service.send(None if is_too_costly else max(peak - baseline, 0))


def _peak_memory(lark: str, tokenizer: LLTokenizer) -> int:
    """`sys.maxsize` if a limit stopped it. An invalid grammar is measured like any other, and
    the engine says what is wrong with it."""
    if (child := os.fork()) == 0:
        try:
            os.close(sys.stderr.fileno())  # running out of memory here is no news for the log
            if sys.platform == "linux":  # elsewhere, that limit leaves out mapped memory
                _lower(resource.RLIMIT_DATA, _data_bytes() + STACK_BYTES + MAX_GRAMMAR_BYTES)
            _lower(resource.RLIMIT_CPU, math.ceil(MAX_COMPILE_SECONDS))
            os._exit(isinstance(start_compiling(lark, tokenizer).exception(), MemoryError))
        finally:
            os._exit(1)
    _, status, usage = os.wait4(child, 0)
    return sys.maxsize if status else usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _lower(kind: int, limit: int) -> None:
    _, hard = resource.getrlimit(kind)
    resource.setrlimit(kind, (limit if hard == resource.RLIM_INFINITY else min(limit, hard), hard))


def _data_bytes() -> int:
    return 1024 * int(re.findall(r"VmData:\s*(\d+)", Path("/proc/self/status").read_text())[0])


if __name__ == "__main__":
    main(int(sys.argv[1]))
