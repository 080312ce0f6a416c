"""The two forms in which an image can reach the engine: as it was decoded, or as its tiles."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace
from PIL import Image

from radixq_shared import image_files
from radixq_worker.engine.protocol import Extents, ImageSpan, Pixels
from radixq_worker.models.vision.pixels import Edit, Editor, Part, Resize, Size, rgb_bytes

# The most that a pixel costs while it is decoded, turned, converted and resized.
WORKING_BYTES_PER_PIXEL = 24
# A GPU edits a picture only if no stage of it is larger, which bounds the memory that it takes.
MAX_GPU_PIXELS = 1 << 24
# The engine computes a filter's weights while every stream waits, and a longer side has more.
MAX_GPU_SIDE = 1 << 14
GPU_FILTERS = (Image.Resampling.BILINEAR, Image.Resampling.BICUBIC, Image.Resampling.LANCZOS)


class Form(NamedTuple):
    file: str
    parts: tuple[Part, ...]
    is_original: bool = False

    @property
    def size(self) -> Size:
        return self.parts[0].tiles[0].original

    @property
    def lengths(self) -> list[int]:
        """The bytes in each block: one for the original, or one for each part."""
        return [rgb_bytes(self.size)] if self.is_original else [p.num_bytes for p in self.parts]

    @property
    def largest_area(self) -> int:
        areas = (tile.largest_area for part in self.parts for tile in part.tiles)
        return math.prod(self.size) if self.is_original else max(areas)

    @property
    def suits_gpu(self) -> bool:
        """Whether a GPU can make these very tiles from the original."""
        resizes = (each for part in self.parts for tile in part.tiles for each in tile.resizes())
        return self.largest_area <= MAX_GPU_PIXELS and all(
            resize.resample in GPU_FILTERS
            and max(*old, *resize.size) <= MAX_GPU_SIDE
            and _is_rows_first(old, resize.size)
            for old, resize in resizes
        )

    def render(self, data: bytes) -> Iterator[Image.Image]:
        """A picture for each block. A part's tiles are one below the other. Raises `BadImage`."""
        original = image_files.decode(data)
        if original.size != self.size:
            raise image_files.BadImage("is damaged: it is not of the size that its header gives")
        if self.is_original:
            yield original
            return
        editor = Editor(original, _apply)
        for part in self.parts:
            yield _stacked([editor.make(tile.edits) for tile in part.tiles])


def tiled_forms(spans: Iterable[ImageSpan]) -> list[Form]:
    """One for each file."""
    parts: dict[str, dict[Part, None]] = {}
    for span in spans:
        parts.setdefault(span.file, {})[span.part] = None
    return [Form(file, tuple(own)) for file, own in parts.items()]


def with_pixels(
    spans: Iterable[ImageSpan], blocks: Mapping[Form, Sequence[Extents]]
) -> tuple[ImageSpan, ...]:
    """The spans, told where their files' blocks were written."""
    pixels = {
        (form.file, part): Pixels(own[0 if form.is_original else number], form.is_original)
        for form, own in blocks.items()
        for number, part in enumerate(form.parts)
    }
    return tuple(replace(span, pixels=pixels[span.file, span.part]) for span in spans)


def _apply(picture: Image.Image, edit: Edit) -> Image.Image:
    if isinstance(edit, Resize):
        return picture.resize(edit.size, edit.resample)
    canvas = Image.new("RGB", edit.size, edit.fill)
    canvas.paste(picture, (-edit.left, -edit.top))
    return canvas


def _stacked(tiles: list[Image.Image]) -> Image.Image:
    if len(tiles) == 1:
        return tiles[0]
    width, height = tiles[0].size
    column = Image.new("RGB", (width, height * len(tiles)))
    for number, tile in enumerate(tiles):
        column.paste(tile, (0, number * height))
    return column


def _is_rows_first(old: Size, new: Size) -> bool:
    """Pillow rounds between its two passes, so their order matters. It resizes the rows first,
    but some of its versions do not if the picture is a tall strip, or mostly loses height."""
    (width, height), (new_width, new_height) = old, new
    if new_width == width or new_height >= height:
        return True
    return height <= 100 * width and height - new_height <= 2 * (width - new_width)
