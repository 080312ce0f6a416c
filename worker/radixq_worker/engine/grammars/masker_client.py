"""How the engine reaches a masker, in its own process or in another."""

import mmap
import os
import subprocess
import sys
from multiprocessing.connection import Connection, Pipe
from typing import Protocol

import msgspec
import numpy as np

from radixq_worker.engine.grammars.compiler import GrammarCompiler
from radixq_worker.engine.grammars.masker import Masker, Masks
from radixq_worker.engine.grammars.messages import Command, Reply, TokenTable

COMMAND = (sys.executable, "-P", "-m", "radixq_worker.engine.grammars")


class MaskerClient(Protocol):
    """Each `send` is followed by one `receive`."""

    def send(self, commands: list[Command]) -> None: ...

    def receive(self) -> list[Reply]: ...

    def wait_for_masks(self) -> None: ...


class LocalMaskerClient:
    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self._replies: list[Reply] = []

    def send(self, commands: list[Command]) -> None:
        self._replies = self._masker.handle(commands)
        self._masker.write_masks()

    def receive(self) -> list[Reply]:
        return self._replies

    def wait_for_masks(self) -> None:
        pass


class ProcessMaskerClient:
    """If the masker dies the engine fails too, and the service then starts another engine."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._decoder = msgspec.msgpack.Decoder(list[Reply])
        self._is_writing = False

    def send(self, commands: list[Command]) -> None:
        self.wait_for_masks()
        self._connection.send_bytes(msgspec.msgpack.encode(commands))

    def receive(self) -> list[Reply]:
        self._is_writing = True
        return self._decoder.decode(self._connection.recv_bytes())

    def wait_for_masks(self) -> None:
        if self._is_writing:
            self._connection.recv_bytes()
            self._is_writing = False


def start_maskers(
    token_table: TokenTable, rows: int, processes: int
) -> tuple[list[MaskerClient], Masks]:
    """The processes end when their clients are dropped. With none, one masker runs in this one."""
    size = 4 * rows * token_table.mask_words
    if not processes:
        masks = map_masks(-1, token_table, size)
        return [LocalMaskerClient(Masker(GrammarCompiler(token_table), masks))], masks

    ours, theirs = zip(*(Pipe() for _ in range(processes)), strict=True)
    with os.fdopen(os.memfd_create("masks"), "r+b") as memory:
        memory.truncate(size)
        fds = [memory.fileno(), *(end.fileno() for end in theirs)]
        subprocess.run(
            [*COMMAND, *map(str, fds)],
            input=msgspec.msgpack.encode(token_table),
            pass_fds=fds,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # it forks, so it must have no threads
            check=True,
        )
        for end in theirs:
            end.close()
        return [ProcessMaskerClient(end) for end in ours], map_masks(memory.fileno(), token_table)


def map_masks(fd: int, token_table: TokenTable, size: int = 0) -> Masks:
    return np.frombuffer(mmap.mmap(fd, size), np.int32).reshape(-1, token_table.mask_words)
