"""LLaVA's tower: the first layers of CLIP or SigLIP, a projector, and the features' arrangement."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import transformers
from torch import Tensor
from torch.nn import functional

from radixq_worker.models.layers.backend import Backend
from radixq_worker.models.vision.interface import Detail
from radixq_worker.models.vision.llava.processor import LlavaProcessor
from radixq_worker.models.vision.pixels import AnyRes, Grid, Part, Picture
from radixq_worker.models.vision.towers import Normaliser, allocate, precompiled_attention


@dataclass(frozen=True, kw_only=True)
class TowerSpec:
    config: Any  # CLIP's or SigLIP's
    feature_layers: Sequence[int]  # the hidden states after these many layers are concatenated
    hidden_size: int  # the decoder's
    activation: str = "gelu"
    bias: bool = True
    # Names in the model's files.
    prefix: str
    projections: Sequence[str]
    newline: str

    @property
    def unused(self) -> tuple[str, ...]:
        """The weights that come after the last feature layer."""
        later = range(max(self.feature_layers), self.config.num_hidden_layers)
        parts = ["post_layernorm.", "head.", "embeddings.position_ids"]
        return tuple(self.prefix + p for p in [*parts, *(f"encoder.layers.{n}." for n in later)])


class LlavaTower:
    planes = 1

    def __init__(self, spec: TowerSpec, processor: LlavaProcessor, backend: Backend) -> None:
        from transformers.activations import ACT2FN  # only the engine's process should pay for it

        def build() -> torch.nn.Module:
            model = transformers.AutoModel.from_config(spec.config)
            del model.encoder.layers[max(spec.feature_layers) :]
            model.post_layernorm = model.head = None
            return torch.nn.ModuleDict(dict(model.named_children()))

        self._spec, self._processor = spec, processor
        self._normalise = Normaliser(processor.options, backend)
        self._vision = allocate(build, backend)
        positions = self._vision.embeddings.position_ids
        positions.copy_(torch.arange(positions.numel(), device=backend.device))
        widths = [len(spec.feature_layers) * spec.config.hidden_size]
        widths += [spec.hidden_size] * (len(spec.projections) - 1)
        self._projections = [
            allocate(partial(torch.nn.Linear, width, spec.hidden_size, spec.bias), backend)
            for width in widths
        ]
        self._activation = ACT2FN[spec.activation]
        self._newline = backend.empty(spec.hidden_size)

    def __call__(self, data: Tensor, parts: Sequence[Part]) -> Sequence[Tensor]:
        side, patches = self._processor.side, self._processor.patches
        x = self._features(self._normalise(data.view(-1, side, side, 3)))
        x = self._projections[0](x[:, -(patches**2) :])  # without CLIP's class token
        for projection in self._projections[1:]:
            x = projection(self._activation(x))
        each = x.unflatten(1, (patches, patches)).split([len(part.tiles) for part in parts])
        return [self._arranged(tiles, part)[None] for tiles, part in zip(each, parts, strict=True)]

    def blank_tile(self) -> Part:
        return self._processor.prepare(Picture((1, 1)), Detail.ONE_TILE).parts[0]

    def blank_image(self, max_tokens: int) -> Part:
        if not self._processor.resolutions:
            return self.blank_tile()
        picture = Picture(max(self._processor.resolutions, key=math.prod))
        return self._processor.prepare(picture, Detail.FULL).parts[0]

    def named_weights(self) -> Iterator[tuple[str, Tensor]]:
        yield from self._vision.state_dict(prefix=self._spec.prefix).items()
        for name, projection in zip(self._spec.projections, self._projections, strict=True):
            yield from projection.state_dict(prefix=f"{name}.").items()
        if self._processor.resolutions:
            yield self._spec.newline, self._newline

    def _features(self, tiles: Tensor) -> Tensor:
        x = self._vision.embeddings(tiles)
        if "pre_layrnorm" in self._vision:  # only CLIP has it, under this misspelt name
            x = self._vision.pre_layrnorm(x)
        states = {0: x}
        with precompiled_attention():
            for count, layer in enumerate(self._vision.encoder.layers, start=1):
                x = layer(x, None)
                if count in self._spec.feature_layers:
                    states[count] = x
        return torch.cat([states[count] for count in self._spec.feature_layers], dim=-1)

    def _arranged(self, tiles: Tensor, part: Part) -> Tensor:
        """From `[tiles, patches, patches, hidden]` to `[tokens, hidden]`."""
        if part.anyres:
            rows = _resized(_joined(tiles[1:], part.anyres), part.grid, "bilinear")
            rows = torch.cat([rows, self._newline.expand(len(rows), 1, -1)], dim=1)
            return torch.cat([tiles[0].flatten(0, 1), rows.flatten(0, 1)])
        tile = _resized(tiles[0], part.grid, self._processor.pooling).flatten(0, 1)
        return torch.cat([tile, self._newline[None]]) if self._processor.resolutions else tile


def _joined(tiles: Tensor, anyres: AnyRes) -> Tensor:
    whole: Tensor = tiles.unflatten(0, anyres.tiles).transpose(1, 2).flatten(2, 3).flatten(0, 1)
    rows, columns = anyres.kept
    top, left = (whole.shape[0] - rows) // 2, (whole.shape[1] - columns) // 2
    return whole[top : top + rows, left : left + columns]


def _resized(features: Tensor, grid: Grid, mode: str | None) -> Tensor:
    if Grid(*features.shape[:2]) == grid:
        return features
    planar = features.permute(2, 0, 1)[None]
    if mode == "bilinear":
        planar = functional.interpolate(planar, tuple(grid), mode="bilinear")
    else:
        planar = (functional.max_pool2d if mode == "max" else functional.avg_pool2d)(planar, 2)
    return planar[0].permute(1, 2, 0)
