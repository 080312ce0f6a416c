"""A stretch of network between one process and one server, which can be cut."""

import asyncio
from contextlib import suppress
from typing import Self

from radixq_shared.background import Background


class Link:
    """While it is cut nothing passes, not even the end of a connection, as in a partition."""

    _server: asyncio.Server

    def __init__(self, url: str, port: int) -> None:
        self.url = url
        self.is_whole = asyncio.Event()
        self.port = port  # the server's, for new connections
        self._background = Background()

    @classmethod
    async def open(cls, url: str, port: int) -> Self:
        """A link to the server at this URL and loopback port. Its own `url` leads through it."""
        self = cls(url, port)
        self._server = await asyncio.start_server(
            lambda *near: self._background.spawn(self._connect(*near)), "127.0.0.1", 0
        )
        self.url = url.replace(f":{port}", f":{self._server.sockets[0].getsockname()[1]}")
        self.is_whole.set()
        return self

    async def close(self) -> None:
        """What it holds is lost."""
        self._server.close()
        await self._background.close()

    async def _connect(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            await self.is_whole.wait()
            with suppress(OSError):
                far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.port)
                await asyncio.gather(self._pass(reader, far_writer), self._pass(far_reader, writer))
        finally:
            writer.close()

    async def _pass(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            with suppress(OSError):
                while data := await reader.read(1 << 16):
                    await self.is_whole.wait()
                    if writer.is_closing():
                        break
                    writer.write(data)
                    await writer.drain()
            await self.is_whole.wait()
        finally:
            writer.close()
