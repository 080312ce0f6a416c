"""The filters that resize a picture, in Pillow's fixed-point arithmetic."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Resampling

FRACTION_BITS = 22

Floats = NDArray[np.float64]


def _triangle(x: Floats) -> Floats:
    return 1 - x


def _cubic(x: Floats) -> Floats:
    """Keys' cubic convolution, with a = -0.5."""
    return np.where(x < 1, (1.5 * x - 2.5) * x * x + 1, (((x - 5) * x + 8) * x - 4) * -0.5)


def _lanczos(x: Floats) -> Floats:
    return np.sinc(x) * np.sinc(x / 3)


# Each filter's radius, and its weight at a distance within that.
FILTERS = {
    Resampling.BILINEAR.value: (1, _triangle),
    Resampling.BICUBIC.value: (2, _cubic),
    Resampling.LANCZOS.value: (3, _lanczos),
}


@lru_cache(128)
def filter_taps(old: int, new: int, resample: int) -> NDArray[np.int32]:
    """`[1 + taps, new]`: where each new pixel's taps start in the old line, then their weights."""
    radius, weight_at = FILTERS[resample]
    stretch = max(old / new, 1)  # a filter that shrinks a line widens, to cover every pixel
    centres, reach = (np.arange(new) + 0.5) * (old / new), radius * stretch
    starts = np.maximum((centres - reach + 0.5).astype(int), 0)
    ends = np.minimum((centres + reach + 0.5).astype(int), old)
    places = starts + np.arange(2 * math.ceil(reach) + 1)[:, None]
    distances = np.abs((places - centres + 0.5) * (1 / stretch))
    weights = np.where((places < ends) & (distances < radius), weight_at(distances), 0)
    scaled = weights / weights.sum(axis=0) * (1 << FRACTION_BITS)
    return np.vstack([starts, np.trunc(scaled + np.copysign(0.5, scaled))]).astype(np.int32)
