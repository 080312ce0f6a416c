"""A step's chunks as flat arrays, on the host."""

from collections.abc import Sequence as Items
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from radixq_worker.engine.kv_cache.shared_prefixes import PrefixGroups, find_groups
from radixq_worker.engine.scheduling.scheduler import Chunk


class Layout(NamedTuple):
    """The host's side of a `Batch`: decoding tokens first, then the prefills' chunks."""

    # [4 or 7, tokens]: each token's id, position, slot and row, and then any rotary axes
    columns: NDArray[np.int32]
    chunk_starts: NDArray[np.int32]
    groups: PrefixGroups | None

    @classmethod
    def of(cls, decodes: Items[Chunk], prefills: Items[Chunk], with_axes: bool) -> Self:
        starts = np.cumsum([len(decodes), *(c.end - c.start for c in prefills)], dtype=np.int32)
        columns = np.empty((column_count(with_axes), starts[-1]), np.int32)
        if decodes:
            columns.T[: len(decodes), :4] = [
                (s.token_ids.item(at), at, s.slots.item(at), s.row) for s, at, _, _ in decodes
            ]
            if with_axes:
                columns.T[: len(decodes), 4:] = [s.axes.at(at) for s, at, _, _ in decodes]
        for (sequence, start, end, _), first in zip(prefills, starts, strict=False):
            own = columns[:, first : first + end - start]
            ids, positions, slots, rows = own[:4]
            ids[:], positions[:] = sequence.token_ids[start:end], np.arange(start, end)
            slots[:], rows[:] = sequence.slots[start:end], sequence.row
            if with_axes:
                own[4:] = sequence.axes.between(start, end)
        return cls(columns, starts, find_groups([chunk.sequence.node for chunk in decodes]))

    @property
    def num_tokens(self) -> int:
        return int(self.chunk_starts[-1])

    @property
    def num_chunks(self) -> int:
        return len(self.chunk_starts) - 1

    def last_tokens(self) -> NDArray[np.int64]:
        """The index of each sequence's last token."""
        return np.concatenate([np.arange(self.chunk_starts[0]), self.chunk_starts[1:] - 1])


def column_count(with_axes: bool) -> int:
    return 7 if with_axes else 4


def aligned(count: int) -> int:
    """Round int32s up to 16 bytes. Triton compiles a kernel again for a pointer that is not."""
    return count + -count % 4
