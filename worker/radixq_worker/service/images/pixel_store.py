"""Allocates the memory that the service shares with the engine, and caches pictures in it."""

import asyncio
import mmap
import os
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import BinaryIO

from PIL import Image

from radixq_worker.engine.protocol import Extents, new_pixel_file
from radixq_worker.service.images.budget import MemoryBudget

PAGE_BYTES = 64 << 10


@dataclass
class Entry:
    pages: list[int]
    blocks: list[Extents]
    is_written: bool = False
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)  # held while it is written


def footprint(lengths: Sequence[int]) -> int:
    """The memory that blocks of these lengths take."""
    return sum(length + -length % PAGE_BYTES for length in lengths)


class PixelStore:
    """An entry stays for as long as its name is held in the `budget`, and is then a cache's."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self.size = size
        self.budget = MemoryBudget(size - size % PAGE_BYTES)
        file.truncate(size)
        self._memory = memoryview(mmap.mmap(file.fileno(), size))
        self._entries: OrderedDict[Hashable, Entry] = OrderedDict()  # the least recent first
        self._free = list(reversed(range(size // PAGE_BYTES)))

    def __contains__(self, name: Hashable) -> bool:
        return name in self._entries

    def entry(self, name: Hashable, lengths: Sequence[int]) -> Entry:
        """The entry of this name, or a new one with a block of each length. The caller holds
        their `footprint` in the budget."""
        if name not in self._entries:
            self._evict(footprint(lengths) // PAGE_BYTES)
            pages = [self._take(footprint([length]) // PAGE_BYTES) for length in lengths]
            blocks = [*map(_extents, pages, lengths)]
            self._entries[name] = Entry([page for own in pages for page in own], blocks)
        self._entries.move_to_end(name)
        return self._entries[name]

    def write(self, block: Extents, picture: Image.Image) -> None:
        """Any thread may call this.

        `tobytes` would hold the interpreter's lock for milliseconds, and starve the event loop.
        Saving to a file releases it, and a PPM file ends with the very same bytes."""
        with new_pixel_file() as scratch:
            picture.save(scratch, "PPM")
            at = scratch.seek(-sum(length for _, length in block), os.SEEK_END)
            for offset, length in block:
                at += os.preadv(scratch.fileno(), [self._memory[offset : offset + length]], at)

    def _evict(self, needed: int) -> None:
        """The cache gets only a quarter, because a page costs nothing until it is first used."""
        idle = [name for name in self._entries if name not in self.budget]
        cached = sum(len(self._entries[name].pages) for name in idle)
        for name in idle:
            if len(self._free) >= needed and cached * PAGE_BYTES <= self.size // 4:
                return
            pages = self._entries.pop(name).pages
            self._free += reversed(pages)
            cached -= len(pages)

    def _take(self, count: int) -> list[int]:
        return sorted(self._free.pop() for _ in range(count))


def _extents(pages: list[int], length: int) -> Extents:
    extents: list[tuple[int, int]] = []
    for number, page in enumerate(pages):
        offset, size = page * PAGE_BYTES, min(PAGE_BYTES, length - number * PAGE_BYTES)
        if extents and sum(extents[-1]) == offset:
            offset, before = extents.pop()
            size += before
        extents.append((offset, size))
    return tuple(extents)
