"""SmolVLM and Idefics3. An image is cut into square tiles, and each becomes a run of tokens."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from transformers.models.idefics3.image_processing_pil_idefics3 import Idefics3ImageProcessorPil

from radixq_worker.models.checkpoint import Checkpoint, read_json
from radixq_worker.models.decoder import NamedWeights

DECODER_PREFIX = "model.text_model."
IMAGE_MARKER = "<image>"
_BOUNDARY = "<fake_token_around_image>"
CONTROL_TOKENS = (_BOUNDARY, IMAGE_MARKER, "<end_of_utterance>")


@dataclass(frozen=True)
class TiledImage:
    tiles: list[NDArray[np.uint8]]  # each [3, side, side]
    text: str  # what replaces the image's marker: it has a marker for each of the tiles' tokens


class Tiler:
    """The part that runs in the service. Pixels stay uint8, a quarter of the size to send."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._processor = _image_processor(checkpoint)
        self.tokens_per_tile = _tokens_per_tile(checkpoint.config)

    def __call__(self, picture: Image.Image, one_tile: bool) -> TiledImage:
        output = self._processor(
            [[picture]],
            do_image_splitting=self._processor.do_image_splitting and not one_tile,
            do_rescale=False,
            do_normalize=False,
            do_pad=False,
            return_row_col_info=True,
        )
        tokens = IMAGE_MARKER * self.tokens_per_tile
        rows, columns = range(output["rows"][0][0]), range(output["cols"][0][0])
        lines = [
            "".join(f"{_BOUNDARY}<row_{row + 1}_col_{column + 1}>{tokens}" for column in columns)
            for row in rows
        ]
        grid = "\n".join(lines) + "\n\n" if lines else ""
        tiles = [np.ascontiguousarray(tile, np.uint8) for tile in output["pixel_values"][0]]
        return TiledImage(tiles, f"{grid}{_BOUNDARY}<global-img>{tokens}{_BOUNDARY}")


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
        processor = _image_processor(checkpoint)
        self._scale = processor.rescale_factor
        self._mean, self._std = (
            torch.tensor(values, device=like.device).view(-1, 1, 1)
            for values in (processor.image_mean, processor.image_std)
        )

    def __call__(self, tiles: Tensor) -> Tensor:
        """From uint8 `[tiles, 3, side, side]` to `[tiles, tokens_per_tile, hidden]`."""
        pixels = ((tiles * self._scale - self._mean) / self._std).to(self._dtype)
        whole = tiles.new_ones(len(tiles), self._patches, self._patches, dtype=torch.bool)
        # The model's own `forward` would look at that mask on the host, and so wait for the GPU.
        x = self._vision.embeddings(pixel_values=pixels, patch_attention_mask=whole)
        x = self._vision.encoder(inputs_embeds=x).last_hidden_state
        features: Tensor = self._connector(self._vision.post_layernorm(x))
        return features

    def named_weights(self) -> NamedWeights:
        yield from self._vision.state_dict(prefix="model.vision_model.").items()
        yield from self._connector.state_dict(prefix="model.connector.").items()


def _tokens_per_tile(config: Any) -> int:
    vision = config.vision_config
    return int((vision.image_size // vision.patch_size) ** 2 // config.scale_factor**2)


def _image_processor(checkpoint: Checkpoint) -> Any:
    """transformers' Pillow processor, which needs no torchvision, and no file for dummy weights."""
    side = checkpoint.config.vision_config.image_size
    stored = read_json(checkpoint.folder / "processor_config.json").get("image_processor")
    stored = stored or read_json(checkpoint.folder / "preprocessor_config.json")
    options = {"size": {"longest_edge": 4 * side}} | stored
    return Idefics3ImageProcessorPil.from_dict(options | {"max_image_size": {"longest_edge": side}})
