"""SmolVLM and Idefics3. An image is cut into square tiles, and each becomes a run of tokens."""

import math
from dataclasses import dataclass
from typing import Any, Self

import torch
from PIL import Image
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from radixq_shared.errors import CommandError
from radixq_worker.models.checkpoint import Checkpoint
from radixq_worker.models.folders import read_json
from radixq_worker.models.weights import NamedWeights

IMAGE_MARKER = "<image>"
_BOUNDARY = "<fake_token_around_image>"
CONTROL_TOKENS = (_BOUNDARY, IMAGE_MARKER, "<end_of_utterance>")

# Not cuDNN's, which builds a kernel for each new number of tiles while every stream waits.
_PRECOMPILED_ATTENTION = [
    SDPBackend.FLASH_ATTENTION,
    SDPBackend.EFFICIENT_ATTENTION,
    SDPBackend.MATH,
]


@dataclass(frozen=True)
class Preprocessing:
    """The image processor's settings, with transformers' defaults. Dummy weights need no file."""

    longest_edge: int | None
    split: bool
    resample: Image.Resampling
    scale: float
    mean: list[float]
    std: list[float]

    @classmethod
    def read(cls, checkpoint: Checkpoint) -> Self:
        stored = read_json(checkpoint.folder / "processor_config.json").get("image_processor")
        stored = stored or read_json(checkpoint.folder / "preprocessor_config.json")
        side = checkpoint.config.vision_config.image_size
        if stored.get("max_image_size", {}).get("longest_edge", side) != side:
            raise CommandError("The image processor's tiles are not of the vision tower's size.")
        edge = stored.get("size", {}).get("longest_edge", 4 * side)
        normalise = stored.get("do_normalize", True)
        return cls(
            longest_edge=edge if stored.get("do_resize", True) else None,
            split=stored.get("do_image_splitting", True),
            resample=Image.Resampling(stored.get("resample", Image.Resampling.LANCZOS)),
            scale=stored.get("rescale_factor", 1 / 255) if stored.get("do_rescale", True) else 1,
            mean=stored.get("image_mean", [0.5]) if normalise else [0],
            std=stored.get("image_std", [0.5]) if normalise else [1],
        )


@dataclass(frozen=True)
class TiledImage:
    tiles: list[bytes]  # each uint8 [side, side, 3], a quarter the size of the tower's input
    text: str  # what replaces the image's marker: it has a marker for each of the tiles' tokens

    def size(self) -> int:
        return sum(map(len, self.tiles))


class Tiler:
    """The part that runs in the service. It gives the same pixels as transformers' processor.

    That one goes to NumPy and back around each resize, and holds the interpreter's lock for it.
    Staying in Pillow lets a pool of threads keep up with a GPU.
    """

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.tokens_per_tile = _tokens_per_tile(checkpoint.config)
        self._options = Preprocessing.read(checkpoint)
        self._side: int = checkpoint.config.vision_config.image_size

    def count_tiles(self, size: tuple[int, int], one_tile: bool) -> int:
        if edge := self._options.longest_edge:
            size = _fitted(size, edge)
        in_grid = math.prod(self._grid(size, one_tile))
        return in_grid + 1 if in_grid > 1 else 1

    def _grid(self, size: tuple[int, int], one_tile: bool) -> tuple[int, int]:
        if one_tile or not self._options.split:
            return 1, 1
        along = math.ceil(max(size) / self._side)
        across = math.ceil(_scaled(size, along * self._side) / self._side)
        return _oriented(size, along, max(across, 1))

    def __call__(self, picture: Image.Image, one_tile: bool) -> TiledImage:
        options, side = self._options, self._side
        if options.longest_edge:
            picture = picture.resize(_fitted(picture.size, options.longest_edge), options.resample)
        columns, rows = self._grid(picture.size, one_tile)
        tiles, text, tokens = [], "", IMAGE_MARKER * self.tokens_per_tile
        if columns * rows > 1:
            picture = picture.resize((columns * side, rows * side), options.resample)
            for row in range(rows):
                for column in range(columns):
                    left, top = column * side, row * side
                    tiles.append(picture.crop((left, top, left + side, top + side)).tobytes())
                    text += f"{_BOUNDARY}<row_{row + 1}_col_{column + 1}>{tokens}"
                text += "\n"
            text += "\n"
        tiles.append(picture.resize((side, side), options.resample).tobytes())
        return TiledImage(tiles, f"{text}{_BOUNDARY}<global-img>{tokens}{_BOUNDARY}")


def _scaled(size: tuple[int, int], longer: int) -> int:
    """The shorter side that goes with a new longer one, rounded just as transformers rounds it."""
    ratio = size[0] / size[1]
    return int(longer / ratio if size[0] >= size[1] else longer * ratio)


def _oriented(size: tuple[int, int], longer: int, shorter: int) -> tuple[int, int]:
    return (longer, shorter) if size[0] >= size[1] else (shorter, longer)


def _fitted(size: tuple[int, int], edge: int) -> tuple[int, int]:
    shorter = _scaled(size, edge)
    return _oriented(size, edge, max(shorter + shorter % 2, 1))


class Tower:
    """The part that runs in the engine: transformers' vision model and connector."""

    def __init__(self, checkpoint: Checkpoint, like: Tensor) -> None:
        # Only the engine's process should pay for this import.
        from transformers.models.idefics3 import modeling_idefics3 as hf

        config = checkpoint.config
        with torch.device("meta"):
            self._vision = hf.Idefics3VisionTransformer._from_config(config.vision_config)
            self._connector = hf.Idefics3Connector(config)
        for module in (self._vision, self._connector):
            module.to(like.dtype).to_empty(device=like.device).eval().requires_grad_(False)
        self.side: int = config.vision_config.image_size
        self.tokens_per_tile = _tokens_per_tile(config)
        self._dtype = like.dtype
        self._patches = self.side // config.vision_config.patch_size
        options = Preprocessing.read(checkpoint)
        self._scale = options.scale
        self._mean, self._std = (
            torch.tensor(values, device=like.device).view(-1, 1, 1)
            for values in (options.mean, options.std)
        )

    def __call__(self, tiles: Tensor) -> Tensor:
        """From uint8 `[tiles, side, side, 3]` to `[tiles, tokens_per_tile, hidden]`."""
        pixels = (tiles.permute(0, 3, 1, 2).contiguous() * self._scale - self._mean) / self._std
        whole = tiles.new_ones(len(tiles), self._patches, self._patches, dtype=torch.bool)
        # The model's own `forward` would look at that mask on the host, and so wait for the GPU.
        x = self._vision.embeddings(pixel_values=pixels.to(self._dtype), patch_attention_mask=whole)
        with sdpa_kernel(_PRECOMPILED_ATTENTION):
            x = self._vision.encoder(inputs_embeds=x).last_hidden_state
        features: Tensor = self._connector(self._vision.post_layernorm(x))
        return features

    def named_weights(self) -> NamedWeights:
        yield from self._vision.state_dict(prefix="model.vision_model.").items()
        yield from self._connector.state_dict(prefix="model.connector.").items()


def _tokens_per_tile(config: Any) -> int:
    vision = config.vision_config
    return int((vision.image_size // vision.patch_size) ** 2 // config.scale_factor**2)
