"""Qwen's towers. The layers are transformers', and the loop around them is ours.

transformers' loop reads the images' shapes back from the device, and launches a kernel for each
window of each layer. Ours keeps the shapes on the host, and batches windows of the same size.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby, product
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from radixq_worker.models.layers.backend import Backend
from radixq_worker.models.vision.interface import Detail
from radixq_worker.models.vision.pixels import Grid, Part, Picture
from radixq_worker.models.vision.qwen.processor import QwenProcessor
from radixq_worker.models.vision.towers import Normaliser, allocate, precompiled_attention


class _Tower(ABC):
    """All images' patches form one flat batch, in which a token's patches are consecutive."""

    planes = 1
    _prefix: str

    def __init__(
        self,
        build: Callable[[Any], torch.nn.Module],
        config: Any,
        processor: QwenProcessor,
        backend: Backend,
    ) -> None:
        self._model = allocate(partial(build, config), backend)
        self._config, self._processor = config, processor
        self._normalise = Normaliser(processor.options, backend)
        self._merge: int = config.spatial_merge_size
        # Half of each head is rotated by the patch's row, and half by its column.
        width = config.hidden_size // config.num_heads // 2
        exponents = torch.arange(0, width, 2) / width
        self._frequencies = (1 / config.rope_parameters["rope_theta"] ** exponents).to(
            backend.device
        )

    def __call__(self, data: Tensor, parts: Sequence[Part]) -> Sequence[Tensor]:
        grids = [part.grid for part in parts]
        images = data.split([part.num_bytes for part in parts])
        patches = torch.cat([*map(self._patches, images, grids)])
        # The convolution's stride is its size, so it is a matmul, which needs no cuDNN plan.
        convolution = self._model.patch_embed.proj
        x = functional.linear(patches, convolution.weight.flatten(1), convolution.bias)
        with precompiled_attention():
            features = self._encode(x, torch.cat([*map(self._angles, grids)]), grids)
        return list(features.split([grid.area for grid in grids], dim=1))

    def blank_tile(self) -> Part:
        return self.blank_image(self._processor.max_tokens(Detail.ONE_TILE))

    def blank_image(self, max_tokens: int) -> Part:
        tokens = min(self._processor.max_tokens(Detail.FULL), max_tokens)
        rows = math.isqrt(tokens)
        return self._processor.part(Picture((1, 1)), Grid(rows, -(-tokens // rows)))

    def named_weights(self) -> Iterator[tuple[str, Tensor]]:
        yield from self._model.state_dict(prefix=self._prefix).items()

    @abstractmethod
    def _encode(self, x: Tensor, angles: Tensor, grids: list[Grid]) -> Tensor:
        """From each patch's embedding and rotation to `[planes, tokens, hidden]`."""

    def _patches(self, image: Tensor, grid: Grid) -> Tensor:
        side, frames = self._config.patch_size, self._config.temporal_patch_size
        rows = image.view(grid.rows * self._merge, side, -1, side, 3)
        patches = self._normalise(self._by_token(rows.transpose(1, 2)))
        # The tower takes video, so every frame is this image.
        return patches[:, :, None].expand(-1, -1, frames, -1, -1).flatten(1)

    def _angles(self, grid: Grid) -> Tensor:
        steps = (torch.arange(n * self._merge, device=self._frequencies.device) for n in grid)
        places = self._by_token(torch.stack(torch.meshgrid(*steps, indexing="ij"), dim=-1))
        angles: Tensor = places[:, :, None] * self._frequencies
        return angles.flatten(1).repeat(1, 2)

    def _by_token(self, patches: Tensor) -> Tensor:
        """From `[rows, columns, ...]` to the order of the flat batch."""
        return _blocks(patches, self._merge, self._merge)

    def _layer(self, block: Any, x: Tensor, cos: Tensor, sin: Tensor, spans: list[int]) -> Tensor:
        """A patch attends within its span. `spans` has their sizes, in tokens."""
        qkv = block.attn.qkv(block.norm1(x)).view(len(x), 3, self._config.num_heads, -1)
        plain = qkv[:, :2].float()
        first, second = plain.chunk(2, dim=-1)
        qkv[:, :2] = plain * cos + torch.cat([-second, first], dim=-1) * sin
        shapes = [(len(list(same)), tokens * self._merge**2) for tokens, same in groupby(spans)]
        attended = [
            functional.scaled_dot_product_attention(*t.unflatten(0, shape).permute(2, 0, 3, 1, 4))
            for t, shape in zip(qkv.split([*map(math.prod, shapes)]), shapes, strict=True)
        ]
        merged = torch.cat([each.transpose(1, 2).reshape(-1, x.shape[1]) for each in attended])
        x = x + block.attn.proj(merged)
        result: Tensor = x + block.mlp(block.norm2(x))
        return result


class WindowedTower(_Tower):
    """Qwen2.5-VL's tower. In most of its layers, a patch attends only within its window."""

    _prefix = "visual."

    def __init__(self, config: Any, processor: QwenProcessor, backend: Backend) -> None:
        # Only the engine's process should pay for this import.
        from transformers.models.qwen2_5_vl import modeling_qwen2_5_vl as hf

        super().__init__(hf.Qwen2_5_VisionTransformerPretrainedModel, config, processor, backend)

    def _encode(self, x: Tensor, angles: Tensor, grids: list[Grid]) -> Tensor:
        images = [grid.area for grid in grids]
        order, windows = self._windows(torch.arange(sum(images), device=x.device), grids)
        x, angles = (t.unflatten(0, (len(order), -1))[order].flatten(0, 1) for t in (x, angles))
        cos, sin = _rotation(angles)
        for index, block in enumerate(self._model.blocks):
            is_full = index in self._config.fullatt_block_indexes
            x = self._layer(block, x, cos, sin, images if is_full else windows)
        features: Tensor = self._model.merger(x)
        return torch.empty_like(features).index_copy_(0, order, features)[None]

    def _windows(self, tokens: Tensor, grids: list[Grid]) -> tuple[Tensor, list[int]]:
        """The tokens in window order, and each window's size. Edge windows may be smaller."""
        side = self._config.window_size // self._processor.unit
        order, sizes = [], []
        for image, grid in zip(tokens.split([g.area for g in grids]), grids, strict=True):
            cuts = ((slice(n - n % side), slice(n - n % side, n)) for n in grid)
            for region in (image.view(grid)[where] for where in product(*cuts)):
                if region.numel():
                    window = Grid(*(min(n, side) for n in region.shape))
                    order.append(_blocks(region, *window))
                    sizes += [window.area] * (region.numel() // window.area)
        return torch.cat(order), sizes


class DeepStackTower(_Tower):
    """Qwen3-VL's tower. It adds learned positions, and gives DeepStack embeddings too."""

    _prefix = "model.visual."

    def __init__(self, config: Any, processor: QwenProcessor, backend: Backend) -> None:
        from transformers.models.qwen3_vl import modeling_qwen3_vl as hf

        super().__init__(hf.Qwen3VLVisionModel, config, processor, backend)
        self.planes = 1 + len(config.deepstack_visual_indexes)

    def _encode(self, x: Tensor, angles: Tensor, grids: list[Grid]) -> Tensor:
        x = x + torch.cat([self._learned_positions(grid).to(x.dtype) for grid in grids])
        cos, sin = _rotation(angles)
        sources, deepstack_embeds = self._config.deepstack_visual_indexes, []
        for index, block in enumerate(self._model.blocks):
            x = self._layer(block, x, cos, sin, [grid.area for grid in grids])
            if index in sources:
                deepstack_embeds.append(self._model.deepstack_merger_list[sources.index(index)](x))
        return torch.stack([self._model.merger(x), *deepstack_embeds])

    def _learned_positions(self, grid: Grid) -> Tensor:
        table = self._model.pos_embed.weight.float()
        square = table.unflatten(0, (math.isqrt(len(table)), -1)).permute(2, 0, 1)[None]
        size = [n * self._merge for n in grid]
        stretched = functional.interpolate(square, size, mode="bilinear", align_corners=True)
        return self._by_token(stretched[0].permute(1, 2, 0))


def _blocks(cells: Tensor, rows: int, columns: int) -> Tensor:
    """Flatten `[height, width, ...]` block by block."""
    split: Tensor = cells.unflatten(1, (-1, columns)).unflatten(0, (-1, rows))
    return split.transpose(1, 2).flatten(0, 3)


def _rotation(angles: Tensor) -> tuple[Tensor, Tensor]:
    """Cosines and sines that fit `[patches, 2, heads, head_dim]`."""
    return angles.cos()[:, None, None], angles.sin()[:, None, None]
