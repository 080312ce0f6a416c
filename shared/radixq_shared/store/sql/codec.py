"""Values as the JSON that text columns hold."""

from typing import TypeVar

import msgspec

T = TypeVar("T")


def encode(value: object) -> str:
    return msgspec.json.encode(value).decode()


def decode(stored: str, kind: type[T]) -> T:
    return msgspec.json.decode(stored, type=kind)


def size(*stored: str) -> int:
    """In bytes. Most text is ASCII, which needs no copy to measure."""
    return sum(len(text) if text.isascii() else len(text.encode()) for text in stored)
