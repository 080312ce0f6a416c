"""The engine's ends of its maskers, in its own process or in others."""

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
from radixq_worker.engine.grammars.messages import Alphabet, Order, Report

COMMAND = (sys.executable, "-P", "-m", "radixq_worker.engine.grammars")


class Link(Protocol):
    """Each `send` is followed by one `receive`."""

    def send(self, orders: list[Order]) -> None: ...

    def receive(self) -> list[Report]: ...

    def wait_for_masks(self) -> None: ...


class LocalLink:
    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self._reports: list[Report] = []

    def send(self, orders: list[Order]) -> None:
        self._reports = self._masker.obey(orders)
        self._masker.write_masks()

    def receive(self) -> list[Report]:
        return self._reports

    def wait_for_masks(self) -> None:
        pass


class ProcessLink:
    """A masker that dies takes the engine with it, and the service then starts another."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._decoder = msgspec.msgpack.Decoder(list[Report])
        self._is_writing = False

    def send(self, orders: list[Order]) -> None:
        self.wait_for_masks()
        self._connection.send_bytes(msgspec.msgpack.encode(orders))

    def receive(self) -> list[Report]:
        self._is_writing = True
        return self._decoder.decode(self._connection.recv_bytes())

    def wait_for_masks(self) -> None:
        if self._is_writing:
            self._connection.recv_bytes()
            self._is_writing = False


def start_maskers(alphabet: Alphabet, rows: int, processes: int) -> tuple[list[Link], Masks]:
    """So many processes, which end when their links are dropped; with 0, one masker in this one."""
    size = 4 * rows * alphabet.mask_words
    if not processes:
        masks = map_masks(-1, alphabet, size)
        return [LocalLink(Masker(GrammarCompiler(alphabet), masks))], masks

    ours, theirs = zip(*(Pipe() for _ in range(processes)), strict=True)
    with os.fdopen(os.memfd_create("masks"), "r+b") as memory:
        memory.truncate(size)
        fds = [memory.fileno(), *(end.fileno() for end in theirs)]
        subprocess.run(
            [*COMMAND, *map(str, fds)],
            input=msgspec.msgpack.encode(alphabet),
            pass_fds=fds,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # it forks, so it must have no threads
            check=True,
        )
        for end in theirs:
            end.close()
        return [ProcessLink(end) for end in ours], map_masks(memory.fileno(), alphabet)


def map_masks(fd: int, alphabet: Alphabet, size: int = 0) -> Masks:
    return np.frombuffer(mmap.mmap(fd, size), np.int32).reshape(-1, alphabet.mask_words)
