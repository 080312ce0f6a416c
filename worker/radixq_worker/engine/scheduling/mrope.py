"""mRoPE: rotary positions on three axes, which are time, row and column.

Text moves along all three together. An image's tokens share one time and spread over the other
two, so the text after it starts only as far on as its longer side. A position's axes depend on
nothing that follows it, which is why cached keys stay valid.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from radixq_worker.engine.protocol import ImageSpan


class MRopePositions:
    """One sequence's. None exceeds the token's own position, so all fit the rotary table."""

    def __init__(self, images: Iterable[ImageSpan]) -> None:
        known = [np.empty((3, 0), np.int32)]
        self._end = self._lag = 0  # the last image's end, and how far later text is shifted back
        for image in images:
            grid = image.part.grid
            known.append(self._text(self._end, image.start))
            known.append(np.indices((1, *grid), np.int32).reshape(3, -1) + image.start - self._lag)
            self._end, self._lag = image.end, self._lag + grid.area - max(grid)
        self._known = np.concatenate(known, axis=1)

    def at(self, position: int) -> list[int]:
        if position >= self._end:
            return [position - self._lag] * 3
        return list(self._known[:, position])

    def between(self, start: int, end: int) -> NDArray[np.int32]:
        """`[3, end - start]`"""
        after = self._text(max(start, self._end), end)
        return np.concatenate([self._known[:, start:end], after], axis=1)

    def _text(self, start: int, end: int) -> NDArray[np.int32]:
        return np.tile(np.arange(start, end, dtype=np.int32) - self._lag, (3, 1))
