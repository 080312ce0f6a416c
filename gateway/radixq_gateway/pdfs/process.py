"""The gateway's end of a child that reads PDFs."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from typing import Self, TypeVar

import msgspec

from radixq_gateway.pdfs.protocol import (
    FRAME_LENGTH,
    BadPdf,
    ExitStatus,
    Opened,
    Page,
    Read,
    Reply,
    Unreadable,
    frame,
)
from radixq_shared.settings import RequestLimits

COMMAND = (sys.executable, "-P", "-m", "radixq_gateway.pdfs.child")
# What Python needs to find its libraries. The gateway's other variables may hold secrets.
ENVIRONMENT = ("HOME", "LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONPATH", "PYTHONUSERBASE")
# The child limits its own CPU time. One that uses none gets this much longer for each reply.
STALL_SECONDS = 120

Expected = TypeVar("Expected", Opened, Page)


class PdfProcess:
    """Its methods raise `BadPdf`, after which it is of no more use."""

    def __init__(
        self,
        child: subprocess.Popen[bytes],
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        limits: RequestLimits,
    ) -> None:
        self._child = child
        self._reader, self._writer = reader, writer
        self._limits = limits
        self._decoder: msgspec.msgpack.Decoder[Reply] = msgspec.msgpack.Decoder(Reply)
        self._bytes_left = limits.max_body_bytes

    @classmethod
    @asynccontextmanager
    async def start(cls, limits: RequestLimits) -> AsyncIterator[Self]:
        ours, theirs = socket.socketpair()
        with closing(ours):
            with theirs:
                child = _spawn(theirs, limits)
            try:
                reader, writer = await asyncio.open_connection(sock=ours)
                try:
                    yield cls(child, reader, writer, limits)
                finally:
                    writer.transport.abort()
            finally:
                child.kill()
                await asyncio.to_thread(child.wait)

    async def open(self, data: bytes, pixels: int | None) -> int:
        """Returns the number of pages. All must be read before the next file is opened."""
        self._writer.write(frame(Read(data, pixels)))
        return (await self._receive(Opened, "before its first page")).num_pages

    async def read_page(self, number: int) -> Page:
        return await self._receive(Page, f"at page {number}")

    async def _receive(self, expected: type[Expected], where: str) -> Expected:
        try:
            async with asyncio.timeout(self._limits.pdf_timeout + STALL_SECONDS):
                reply = await self._next_reply(where)
        except TimeoutError:
            raise self._failure(ExitStatus.OUT_OF_TIME, where) from None
        if isinstance(reply, Unreadable):
            raise BadPdf(reply.problem)
        assert isinstance(reply, expected)
        return reply

    async def _next_reply(self, where: str) -> Reply:
        try:
            (length,) = FRAME_LENGTH.unpack(await self._reader.readexactly(FRAME_LENGTH.size))
            self._spend(length, where)
            return self._decoder.decode(await self._reader.readexactly(length))
        except (asyncio.IncompleteReadError, ConnectionError):
            raise self._failure(await asyncio.to_thread(self._child.wait), where) from None

    def _spend(self, size: int, where: str) -> None:
        self._bytes_left -= size
        if self._bytes_left < 0:
            problem = (
                f"is too large once it is read: {where}, the request's pages pass "
                f"{self._limits.max_body_bytes} bytes (--max-body-bytes). "
                "Send fewer pages at a time"
            )
            raise BadPdf(problem, "limit_exceeded")

    def _failure(self, status: int, where: str) -> BadPdf:
        match status:
            case ExitStatus.OUT_OF_TIME:
                problem = (
                    f"takes too long to read: {where}, the request's PDFs had used "
                    f"{self._limits.pdf_timeout:g} s (--pdf-timeout). "
                    "Send fewer pages at a time, or send that page as an image"
                )
                return BadPdf(problem, "limit_exceeded")
            case ExitStatus.OUT_OF_MEMORY:
                problem = (
                    f"takes too much memory to read: {where}, it needed over "
                    f"{self._limits.max_pdf_memory} bytes (--max-pdf-memory)"
                )
                return BadPdf(problem, "limit_exceeded")
        if status < 0 and status != -signal.SIGKILL:
            return BadPdf(f"is probably damaged: it crashed the PDF reader {where}")
        ending = "was killed" if status < 0 else "failed; see the server's log"
        return BadPdf(f"was not read, because the PDF reader {ending}", "internal_error", 500)


def _spawn(connection: socket.socket, limits: RequestLimits) -> subprocess.Popen[bytes]:
    """uvloop's own way to start a process forks, which stalls the loop of a large gateway."""
    return subprocess.Popen(
        [*COMMAND, str(os.getpid()), str(limits.pdf_timeout), str(limits.max_pdf_memory)],
        stdin=connection.fileno(),
        stdout=subprocess.DEVNULL,
        env={name: os.environ[name] for name in ENVIRONMENT if name in os.environ},
        start_new_session=True,  # Ctrl-C is for the gateway, which first lets requests finish
    )
