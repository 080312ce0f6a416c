"""A step's chunks as flat arrays, on the host."""

from collections.abc import Sequence as Items
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from radixq_worker.engine.prefix_groups import PrefixGroups, find_groups
from radixq_worker.engine.scheduler import Chunk


class Layout(NamedTuple):
    """The host's side of a `Batch`: decoding tokens first, then the prefills' chunks."""

    columns: NDArray[np.int32]  # [4, tokens]: each token's id, position, slot and row
    chunk_starts: NDArray[np.int32]
    groups: PrefixGroups | None

    @classmethod
    def of(cls, decodes: Items[Chunk], prefills: Items[Chunk]) -> Self:
        starts = np.cumsum([len(decodes), *(c.end - c.start for c in prefills)], dtype=np.int32)
        columns = np.empty((4, starts[-1]), np.int32)
        if decodes:
            columns.T[: len(decodes)] = [
                (s.token_ids.item(at), at, s.slots.item(at), s.row) for s, at, _, _ in decodes
            ]
        for (sequence, start, end, _), first in zip(prefills, starts, strict=False):
            ids, positions, slots, rows = columns[:, first : first + end - start]
            ids[:], positions[:] = sequence.token_ids[start:end], np.arange(start, end)
            slots[:], rows[:] = sequence.slots[start:end], sequence.row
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


def aligned(count: int) -> int:
    """Round int32s up to 16 bytes. Triton compiles a kernel again for a pointer that is not."""
    return count + -count % 4
