"""A client for plain requests that is cheap enough to share the server's cores."""

import asyncio
import json
import re
from typing import Any
from urllib.parse import urlsplit


class Caller:
    def __init__(self, url: str, model: str) -> None:
        self._address = urlsplit(url)
        self._model = model
        self._idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []

    async def chat(self, turns: list[str], max_tokens: int, system: str = "") -> dict[str, Any]:
        messages = [{"role": "system", "content": system}] if system else []
        for index, turn in enumerate(turns):
            messages.append({"role": "assistant" if index % 2 else "user", "content": turn})
        body = json.dumps({"model": self._model, "messages": messages, "max_tokens": max_tokens})
        reader, writer = (
            self._idle.pop()
            if self._idle
            else await asyncio.open_connection(self._address.hostname, self._address.port)
        )
        writer.write(
            b"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\n"
            b"Content-Type: application/json\r\nContent-Length: %d\r\n\r\n%s"
            % (len(body), body.encode())
        )
        head = await reader.readuntil(b"\r\n\r\n")
        [length] = re.findall(rb"content-length: (\d+)", head)
        answer: dict[str, Any] = json.loads(await reader.readexactly(int(length)))
        self._idle.append((reader, writer))
        if "error" in answer:
            raise RuntimeError(answer["error"])
        return answer

    def close(self) -> None:
        for _, writer in self._idle:
            writer.close()
