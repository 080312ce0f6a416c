"""What the service sends to the engine for an image. Nothing here imports torch."""

from typing import NamedTuple

from msgspec import Struct


class Grid(NamedTuple):
    rows: int
    columns: int

    @property
    def area(self) -> int:
        return self.rows * self.columns


class AnyRes(Struct, frozen=True):
    """LLaVA's AnyRes layout: how the tiles that follow the overview fit together."""

    tiles: Grid
    kept: Grid  # the patches in the middle, which show the picture and not its padding


class Pixels(Struct, frozen=True):
    """An image, or a part of one, that the tower turns into consecutive tokens."""

    data: bytes  # uint8 [tiles, height, width, 3], a quarter of the size that float32 would be
    tokens: int
    grid: Grid  # the tokens' layout, without any overview or newlines
    anyres: AnyRes | None = None

    @property
    def tiles(self) -> int:
        return 1 + self.anyres.tiles.area if self.anyres else 1
