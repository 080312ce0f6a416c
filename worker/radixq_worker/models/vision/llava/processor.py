"""Cutting a picture into LLaVA's tiles: a single tile, or an overview and an AnyRes grid."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from transformers.image_processing_utils import select_best_resolution

from radixq_worker.models.vision.interface import Detail, Prepared
from radixq_worker.models.vision.pixels import AnyRes, Colour, Grid, Part, Picture, Size
from radixq_worker.models.vision.preprocessing import Preprocessing

Fit = Literal["crop", "pad", "stretch"]

MARKER = "<image>"
MAX_UNPOOLED_IMAGES = 16
# Padding or enlarging a long strip would take gigabytes, so past these limits we shrink it first.
_MAX_PADDED_SIDE = 4096
_MAX_CROPPED_RATIO = 32


class _Plan(NamedTuple):
    tokens: int
    grid: Grid
    anyres: AnyRes | None = None


@dataclass(frozen=True, kw_only=True)
class LlavaProcessor:
    options: Preprocessing
    side: int  # a tile's side, in pixels
    patches: int  # a tile's side, in patches
    fit: Fit  # how a picture becomes one tile
    resolutions: Sequence[Size] = ()  # the sizes that an AnyRes grid may have, if any
    max_tiles: int | None = None  # a grid's features are shrunk to about this many tiles' worth
    anyres_for_several: bool = False  # AnyRes is also used in a prompt with several images
    pooling: str | None = None  # for the frames of a video: "bilinear", "average" or "max"

    def detail(self, low: bool, images: int) -> Detail:
        if self.pooling and images > MAX_UNPOOLED_IMAGES:
            return Detail.POOLED
        is_tiled = self.resolutions and not low and (images == 1 or self.anyres_for_several)
        return Detail.FULL if is_tiled else Detail.ONE_TILE

    def prepare(self, picture: Picture, detail: Detail) -> Prepared:
        plan = self._plan(picture.size, detail)
        if plan.anyres:
            tiles = [self._stretched(picture), *self._cut(picture, plan.anyres.tiles)]
        else:
            fit = {"crop": self._cropped, "pad": self._padded, "stretch": self._stretched}
            tiles = [fit[self.fit](picture)]
        return Prepared([Part(tuple(tiles), *plan)], MARKER)

    def _plan(self, size: Size, detail: Detail) -> _Plan:
        """An AnyRes model puts a newline after each row of a grid, and after a single tile."""
        patches = self.patches
        if detail != Detail.FULL:
            if detail == Detail.POOLED:
                patches = math.ceil(patches / 2) if self.pooling == "bilinear" else patches // 2
            return _Plan(patches**2 + bool(self.resolutions), Grid(patches, patches))
        height, width = select_best_resolution(size[::-1], [c[::-1] for c in self.resolutions])
        tiles = Grid(height // self.side, width // self.side)
        grid = kept = _unpadded(Grid(tiles.rows * patches, tiles.columns * patches), size)
        if (
            self.max_tiles
            and (excess := math.sqrt(kept.area / (self.max_tiles * patches**2))) > 1.1
        ):
            grid = Grid(int(kept.rows // excess), int(kept.columns // excess))
        return _Plan(patches**2 + grid.area + grid.rows, grid, AnyRes(tiles, kept))

    def _cut(self, picture: Picture, tiles: Grid) -> list[Picture]:
        side = self.side
        width, height = tiles.columns * side, tiles.rows * side
        across, down = width / picture.width, height / picture.height
        if across < down:
            fitted = width, min(math.ceil(picture.height * across), height)
        else:
            fitted = min(math.ceil(picture.width * down), width), height
        canvas = _centred(picture.resize(fitted, self.options.resample), (width, height), (0, 0, 0))
        return canvas.tiles(side)

    def _stretched(self, picture: Picture) -> Picture:
        return picture.resize((self.side, self.side), self.options.resample)

    def _padded(self, picture: Picture) -> Picture:
        longer = max(picture.size)
        if longer > max(_MAX_PADDED_SIDE, 2 * min(picture.size)):
            width, height = (math.ceil(n * _MAX_PADDED_SIDE / longer) for n in picture.size)
            picture, longer = (
                picture.resize((width, height), self.options.resample),
                _MAX_PADDED_SIDE,
            )
        red, green, blue = (int(255 * mean) for mean in self.options.mean)
        return self._stretched(_centred(picture, (longer, longer), (red, green, blue)))

    def _cropped(self, picture: Picture) -> Picture:
        shorter = min(picture.size)
        if max(picture.size) > (limit := _MAX_CROPPED_RATIO * shorter):
            picture = _middle(picture, (min(picture.width, limit), min(picture.height, limit)))
        width, height = (self.side * n // shorter for n in picture.size)
        return _middle(picture.resize((width, height), self.options.resample), (self.side,) * 2)


def _unpadded(whole: Grid, size: Size) -> Grid:
    """The grid without its padding, which is taken equally from two opposite sides."""
    (rows, columns), (width, height) = whole, size
    if width * rows > height * columns:
        return Grid(rows - (rows - height * columns // width) // 2 * 2, columns)
    return Grid(rows, columns - (columns - width * rows // height) // 2 * 2)


def _centred(picture: Picture, size: Size, colour: Colour) -> Picture:
    left, top = (size[0] - picture.width) // 2, (size[1] - picture.height) // 2
    return picture.crop(-left, -top, size, colour)


def _middle(picture: Picture, size: Size) -> Picture:
    return picture.crop((picture.width - size[0]) // 2, (picture.height - size[1]) // 2, size)
