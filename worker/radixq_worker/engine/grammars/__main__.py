"""Starts maskers: `python -m radixq_worker.engine.grammars MASKS_FD SOCKET_FD ... < TOKEN_TABLE`.

It forks a masker for each socket and exits. So the maskers share one copy of the tokenizer's
tables, which for 128,000 tokens take a second to build and 100 MB to keep.
"""

import os
import sys
from contextlib import suppress
from multiprocessing.connection import Connection

import msgspec

from radixq_worker.engine.grammars.compiler import GrammarCompiler
from radixq_worker.engine.grammars.masker import Masker
from radixq_worker.engine.grammars.masker_client import map_masks
from radixq_worker.engine.grammars.messages import Command, TokenTable


def main(masks_fd: int, *socket_fds: int) -> None:
    token_table = msgspec.msgpack.decode(sys.stdin.buffer.read(), type=TokenTable)
    masker = Masker(GrammarCompiler(token_table), map_masks(masks_fd, token_table))
    for index, fd in enumerate(socket_fds):
        if os.fork() == 0:
            for other in socket_fds[index + 1 :]:
                os.close(other)  # or the engine would not notice when that socket's masker dies
            _serve(masker, Connection(fd))
            return
        os.close(fd)


def _serve(masker: Masker, engine: Connection) -> None:
    decoder = msgspec.msgpack.Decoder(list[Command])
    with suppress(EOFError, ConnectionError):
        while True:
            replies = masker.handle(decoder.decode(engine.recv_bytes()))
            engine.send_bytes(msgspec.msgpack.encode(replies))
            masker.write_masks()
            engine.send_bytes(b"")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
