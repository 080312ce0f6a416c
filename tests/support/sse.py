"""Reading server-sent events, as the standard says a client should."""

import json
from typing import NamedTuple


class Event(NamedTuple):
    id: str | None
    data: object


def read_events(response):
    """An event that the connection cuts short is dropped."""
    assert response.status_code == 200, response.read()
    rest = b""
    for piece in response.iter_bytes():
        *blocks, rest = (rest + piece).split(b"\n\n")
        yield from _events(blocks)


def parse_events(body):
    return list(_events(body.split(b"\n\n")[:-1]))


def chat_texts(events):
    """Each choice's text, by its index."""
    texts = {}
    for choice in (c for _, data in events if "choices" in data for c in data["choices"]):
        texts[choice["index"]] = texts.get(choice["index"], "") + choice["delta"].get("content", "")
    return [texts[index] for index in sorted(texts)]


def _events(blocks):
    for block in blocks:
        lines = [line for line in block.decode().split("\n") if not line.startswith(":")]
        if fields := dict(line.split(": ", 1) for line in lines):
            data = fields["data"]
            yield Event(fields.get("id"), data if data == "[DONE]" else json.loads(data))
