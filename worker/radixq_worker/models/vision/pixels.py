"""What crosses from the service to the engine for an image. It needs no torch."""

from typing import NamedTuple

from msgspec import Struct


class Grid(NamedTuple):
    rows: int
    columns: int

    @property
    def area(self) -> int:
        return self.rows * self.columns


class AnyRes(Struct, frozen=True):
    """How the tiles that follow an overview fit together."""

    tiles: Grid
    kept: Grid  # the patches in the middle, which show the picture and not its padding


class Pixels(Struct, frozen=True):
    """As much of an image as the tower turns into one run of tokens."""

    data: bytes  # uint8 [tiles, height, width, 3], a quarter the size of the tower's input
    tokens: int
    grid: Grid  # of those tokens, leaving out any overview and newlines
    anyres: AnyRes | None = None

    @property
    def tiles(self) -> int:
        return 1 + self.anyres.tiles.area if self.anyres else 1
