"""One engine process, and the socket that connects the service to it."""

import asyncio
import os
import signal
import socket
import subprocess
from collections.abc import Sequence
from contextlib import suppress

import msgspec

from radixq_worker.engine.protocol import FRAME_LENGTH, Command, Reply, frame

EXIT_SECONDS = 5


class EngineProcess:
    def __init__(self, command: Sequence[str], pixel_fd: int) -> None:
        """Start the process, with its socket's file descriptor as the last argument."""
        self._decoder: msgspec.msgpack.Decoder[Reply] = msgspec.msgpack.Decoder(Reply)
        self._writer: asyncio.StreamWriter | None = None
        self._socket, child_socket = socket.socketpair()
        socket.send_fds(self._socket, [b"\0"], [pixel_fd])
        with child_socket:
            fd = child_socket.fileno()
            self._child = subprocess.Popen(
                [*command, str(fd)],
                pass_fds=[fd],
                stdin=subprocess.DEVNULL,
                process_group=0,  # Ctrl-C is for the service, which first lets jobs finish
            )

    async def connect(self) -> None:
        self._reader, self._writer = await asyncio.open_connection(sock=self._socket)

    def send(self, command: Command) -> bool:
        """Returns False if the connection is gone, which `receive` is about to report."""
        if not self._writer or self._writer.is_closing():
            return False
        self._writer.write(frame(command))
        return True

    async def receive(self) -> Reply | None:
        """Returns None once the connection is gone."""
        try:
            (length,) = FRAME_LENGTH.unpack(await self._reader.readexactly(FRAME_LENGTH.size))
            return self._decoder.decode(await self._reader.readexactly(length))
        except (asyncio.IncompleteReadError, ConnectionError):
            return None

    def kill(self) -> None:
        """Kill the whole process group, which includes the engine's maskers."""
        with suppress(ProcessLookupError, PermissionError):  # macOS refuses a group of zombies
            os.killpg(self._child.pid, signal.SIGKILL)

    def disconnect(self) -> None:
        """Make `receive` return now, without waiting for the process to die."""
        if self._writer:
            self._writer.transport.abort()

    async def wait_for_exit(self) -> None:
        while self._child.poll() is None:  # noqa: ASYNC110
            await asyncio.sleep(0.02)

    async def exit_reason(self) -> str:
        """Words that complete "The engine ..."."""
        try:
            status = await asyncio.to_thread(self._child.wait, EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            return "stopped answering"
        if status == -signal.SIGKILL:
            return "was killed, perhaps for lack of memory"
        return f"exited with status {status}"

    def close(self) -> None:
        self.kill()  # the engine has no state that needs saving
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(EXIT_SECONDS)
        (self._writer or self._socket).close()
        self._writer = None
