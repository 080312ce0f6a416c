"""SmolVLM and Idefics3. An image is cut into square tiles, which are encoded separately."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from radixq_shared.errors import CommandError
from radixq_worker.models.layers.backend import Backend
from radixq_worker.models.vision.interface import Detail, Markup, Prepared, Vision, WeightNames
from radixq_worker.models.vision.pixels import Grid, Part, Picture, Size
from radixq_worker.models.vision.preprocessing import (
    SIGLIP_NORMALISATION,
    Preprocessing,
    read_settings,
)
from radixq_worker.models.vision.towers import Normaliser, allocate, precompiled_attention

_MARKER = "<image>"
_BOUNDARY = "<fake_token_around_image>"


def idefics3(config: Any, folder: Path) -> Vision:
    defaults = {**SIGLIP_NORMALISATION, "resample": Image.Resampling.LANCZOS}
    keys = ("max_image_size", "do_image_splitting", "image_seq_len")
    processor = Idefics3Processor(
        config, read_settings(folder, defaults, ("Idefics3", "SmolVLM"), keys)
    )
    markup = Markup(_MARKER, other_tokens=(_BOUNDARY, _MARKER, "<end_of_utterance>"))
    return Vision(
        markup,
        processor,
        partial(Idefics3Tower, config, processor),
        WeightNames("model.text_model."),
    )


class Idefics3Processor:
    def __init__(self, config: Any, settings: Mapping[str, Any]) -> None:
        self.options = Preprocessing.of(settings)
        self.side: int = config.vision_config.image_size
        if settings.get("max_image_size", {}).get("longest_edge", self.side) != self.side:
            raise CommandError("The image processor's tiles are not of the vision tower's size.")
        edge = settings.get("size", {}).get("longest_edge", 4 * self.side)
        self._longest_edge: int | None = edge if settings.get("do_resize", True) else None
        self._splits: bool = settings.get("do_image_splitting", True)
        across = self.side // config.vision_config.patch_size // config.scale_factor
        self._tokens = Grid(across, across)

    def detail(self, low: bool, images: int) -> Detail:
        return Detail.ONE_TILE if low or not self._splits else Detail.FULL

    def prepare(self, picture: Picture, detail: Detail) -> Prepared:
        resample, side = self.options.resample, self.side
        if self._longest_edge:
            picture = picture.resize(_fitted(picture.size, self._longest_edge), resample)
        columns, rows = self._grid(picture.size, detail)
        tiles = []
        if columns * rows > 1:
            picture = picture.resize((columns * side, rows * side), resample)
            tiles = picture.tiles(side)
        tiles.append(picture.resize((side, side), resample))
        return Prepared([*map(self.part, tiles)], _markup(columns, rows))

    def part(self, tile: Picture) -> Part:
        return Part((tile,), self._tokens.area, self._tokens)

    def _grid(self, size: Size, detail: Detail) -> Size:
        if detail != Detail.FULL:
            return 1, 1
        along = math.ceil(max(size) / self.side)
        across = math.ceil(_scaled(size, along * self.side) / self.side)
        return _oriented(size, along, max(across, 1))


def _markup(columns: int, rows: int) -> str:
    """A marker for each tile of the grid, if there is one, and then for the whole picture."""
    text = ""
    if columns * rows > 1:
        for row in range(rows):
            for column in range(columns):
                text += f"{_BOUNDARY}<row_{row + 1}_col_{column + 1}>{_MARKER}"
            text += "\n"
        text += "\n"
    return f"{text}{_BOUNDARY}<global-img>{_MARKER}{_BOUNDARY}"


def _scaled(size: Size, longer: int) -> int:
    """The shorter side once the longer side is `longer`, rounded as transformers rounds it."""
    ratio = size[0] / size[1]
    return int(longer / ratio if size[0] >= size[1] else longer * ratio)


def _oriented(size: Size, longer: int, shorter: int) -> Size:
    return (longer, shorter) if size[0] >= size[1] else (shorter, longer)


def _fitted(size: Size, edge: int) -> Size:
    shorter = _scaled(size, edge)
    return _oriented(size, edge, max(shorter + shorter % 2, 1))


class Idefics3Tower:
    planes = 1

    def __init__(self, config: Any, processor: Idefics3Processor, backend: Backend) -> None:
        # Only the engine's process should pay for this import.
        from transformers.models.idefics3 import modeling_idefics3 as hf

        vision = config.vision_config
        self._vision = allocate(partial(hf.Idefics3VisionTransformer._from_config, vision), backend)
        self._connector = allocate(partial(hf.Idefics3Connector, config), backend)
        self._normalise = Normaliser(processor.options, backend)
        self._processor = processor
        self._patches = processor.side // vision.patch_size

    def __call__(self, data: Tensor, parts: Sequence[Part]) -> Sequence[Tensor]:
        tiles = self._normalise(data.view(len(parts), self._processor.side, -1, 3))
        # The model's own `forward` would look at a mask on the host, and so wait for the GPU.
        x = self._vision.embeddings.patch_embedding(tiles).flatten(2).mT.contiguous()
        x += self._positions
        with precompiled_attention():
            x = self._vision.encoder(inputs_embeds=x).last_hidden_state
        return list(self._connector(self._vision.post_layernorm(x)).split(1))

    @cached_property
    def _positions(self) -> Tensor:
        """A tile's position embeddings. We ask transformers, because its rounding picks them."""
        embeddings, side, seen = self._vision.embeddings, self._processor.side, []
        table = embeddings.position_embedding
        whole = table.weight.new_ones(1, self._patches, self._patches, dtype=torch.bool)
        with table.register_forward_hook(lambda _module, _ids, rows: seen.append(rows)):
            embeddings(table.weight.new_zeros(1, 3, side, side), whole)
        positions: Tensor = seen[0]
        return positions

    def blank_tile(self) -> Part:
        return self._processor.part(Picture((self._processor.side, self._processor.side)))

    def blank_image(self, max_tokens: int) -> Part:
        return self.blank_tile()

    def named_weights(self) -> Iterator[tuple[str, Tensor]]:
        yield from self._vision.state_dict(prefix="model.vision_model.").items()
        yield from self._connector.state_dict(prefix="model.connector.").items()
