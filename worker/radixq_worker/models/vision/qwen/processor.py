"""Resizing a picture to the nearest size that is a whole number of Qwen's tokens."""

from collections.abc import Mapping
from typing import Any

from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import smart_resize

from radixq_shared.errors import CommandError
from radixq_shared.image_files import BadImage
from radixq_worker.models.vision.interface import Detail, Prepared
from radixq_worker.models.vision.pixels import Grid, Part, Picture, Size
from radixq_worker.models.vision.preprocessing import Preprocessing

MARKER = "<|image_pad|>"
LOW_DETAIL_TOKENS = 256  # these models have no tiles, so this stands in for one
MAX_RATIO = 200


class QwenProcessor:
    def __init__(self, vision: Any, settings: Mapping[str, Any]) -> None:
        required = {
            "patch_size": vision.patch_size,
            "merge_size": vision.spatial_merge_size,
            "temporal_patch_size": vision.temporal_patch_size,
            "do_resize": True,
        }
        for key, value in required.items():
            if settings.get(key, value) != value:
                raise CommandError(f"The image processor's {key} must be {value} for this tower.")
        self.options = Preprocessing.of(settings)
        self.unit: int = vision.patch_size * vision.spatial_merge_size  # a token's side in pixels
        size = settings.get("size", {})  # despite their names, its "edges" are areas
        least = size.get("shortest_edge") or size.get("min_pixels") or 56**2
        most = size.get("longest_edge") or size.get("max_pixels") or 1280 * 28**2
        self._min_pixels: int = settings.get("min_pixels", least)
        self._max_pixels: int = settings.get("max_pixels", most)

    def detail(self, low: bool, images: int) -> Detail:
        return Detail.ONE_TILE if low else Detail.FULL

    def max_tokens(self, detail: Detail) -> int:
        return self._area(detail) // self.unit**2

    def prepare(self, picture: Picture, detail: Detail) -> Prepared:
        return Prepared([self.part(picture, self._grid(picture.size, detail))], MARKER)

    def part(self, picture: Picture, grid: Grid) -> Part:
        size = grid.columns * self.unit, grid.rows * self.unit
        return Part((picture.resize(size, self.options.resample),), grid.area, grid)

    def _area(self, detail: Detail) -> int:
        low = min(LOW_DETAIL_TOKENS * self.unit**2, self._max_pixels)
        return self._max_pixels if detail == Detail.FULL else low

    def _grid(self, size: Size, detail: Detail) -> Grid:
        if max(size) > MAX_RATIO * min(size):
            raise BadImage(f"is more than {MAX_RATIO} times as long as it is wide")
        most = self._area(detail)
        height, width = smart_resize(*size[::-1], self.unit, min(self._min_pixels, most), most)
        return Grid(height // self.unit, width // self.unit)
