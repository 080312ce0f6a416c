"""LLaVA 1.5, NeXT and OneVision in the layout of `llava-hf`, which follows transformers' rules."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from radixq_shared.errors import CommandError
from radixq_worker.models.vision.interface import Markup, Vision, WeightNames
from radixq_worker.models.vision.llava.processor import MARKER, LlavaProcessor
from radixq_worker.models.vision.llava.tower import LlavaTower, TowerSpec
from radixq_worker.models.vision.pixels import Size
from radixq_worker.models.vision.preprocessing import (
    CLIP_NORMALISATION,
    SIGLIP_NORMALISATION,
    Preprocessing,
    read_settings,
)

MARKUP = Markup(MARKER, separator="\n")

_TOWER = "vision_tower.vision_model."
# transformers has saved each part with and without its wrappers.
_ALIASES = {
    "model.language_model.": "language_model.model.",
    "lm_head.": "language_model.lm_head.",
    "model.multi_modal_projector.": "multi_modal_projector.",
    "model.image_newline": "image_newline",
    **dict.fromkeys([f"model.{_TOWER}", "model.vision_tower.", _TOWER, "vision_tower."], _TOWER),
}


def llava(config: Any, folder: Path) -> Vision:
    return _vision(config, plain_processor(config.vision_config, folder))


def llava_next(config: Any, folder: Path) -> Vision:
    return _vision(config, replace(_anyres_processor(config, folder), anyres_for_several=True))


def llava_onevision(config: Any, folder: Path) -> Vision:
    max_tiles = tile_limit("vision_aspect_ratio", config.vision_aspect_ratio)
    return _vision(config, replace(_anyres_processor(config, folder), max_tiles=max_tiles))


def _anyres_processor(config: Any, folder: Path) -> LlavaProcessor:
    processor = with_anyres(
        plain_processor(config.vision_config, folder), config.image_grid_pinpoints
    )
    return replace(
        processor, resolutions=[(width, height) for height, width in processor.resolutions]
    )


def _vision(config: Any, processor: LlavaProcessor) -> Vision:
    tower, layers = config.vision_config, config.vision_feature_layer
    # Both keep exactly the patches: "default" drops CLIP's class token, and SigLIP has none.
    strategy = "default" if tower.model_type == "clip_vision_model" else "full"
    require("vision_feature_select_strategy", config.vision_feature_select_strategy, [strategy])
    spec = TowerSpec(
        config=tower,
        feature_layers=feature_layers(tower, [layers] if isinstance(layers, int) else layers),
        hidden_size=config.text_config.hidden_size,
        activation=config.projector_hidden_act,
        bias=config.multimodal_projector_bias,
        prefix=_TOWER,
        projections=["multi_modal_projector.linear_1", "multi_modal_projector.linear_2"],
        newline="image_newline",
    )
    names = WeightNames("language_model.model.", "language_model.lm_head", _ALIASES, spec.unused)
    return Vision(MARKUP, processor, partial(LlavaTower, spec, processor), names)


def plain_processor(tower: Any, folder: Path) -> LlavaProcessor:
    """A processor that makes a single tile, as the folder's image processor would."""
    require("vision tower", tower.model_type, ["clip_vision_model", "siglip_vision_model"])
    is_clip, side = tower.model_type == "clip_vision_model", tower.image_size
    # We accept `image_grid_pinpoints` here, but use those in the model's config.
    keys = ("crop_size", "do_center_crop", "image_grid_pinpoints")
    settings = read_settings(
        folder,
        CLIP_NORMALISATION if is_clip else SIGLIP_NORMALISATION,
        ("CLIP", "Siglip", "Llava"),
        keys,
    )
    size, crop = (_sides(settings.get(key, side)) for key in ("size", "crop_size"))
    if size | crop != {side} or not settings.get("do_resize", True):
        raise CommandError("The image processor's tiles are not of the vision tower's size.")
    given = settings.get("size")
    crops = "shortest_edge" in given if isinstance(given, Mapping) else is_clip
    if crops:
        require("do_center_crop", settings.get("do_center_crop", True), [True])
    # In other processors, `do_pad` pads a batch and not the picture.
    kind = settings.get("image_processor_type", "")
    pads = kind.startswith("LlavaImageProcessor") and settings.get("do_pad")
    return LlavaProcessor(
        options=Preprocessing.of(settings),
        side=side,
        patches=side // tower.patch_size,
        fit="pad" if pads else "crop" if crops else "stretch",
    )


def with_anyres(processor: LlavaProcessor, pinpoints: object) -> LlavaProcessor:
    resolutions: list[Size] = []
    for pair in pinpoints if isinstance(pinpoints, list) and pinpoints else [None]:
        match pair:
            case [int(a), int(b)] if (
                min(a, b) > 0 and a % processor.side == b % processor.side == 0
            ):
                resolutions.append((a, b))
            case _:
                raise CommandError(
                    f"image_grid_pinpoints must be pairs of multiples of {processor.side}."
                )
    return replace(processor, fit="pad", resolutions=resolutions)


def tile_limit(key: str, aspect_ratio: str) -> int | None:
    if not (match := re.fullmatch(r"anyres(?:_max_([1-9]\d*))?", aspect_ratio)):
        raise CommandError(f"The {key} {aspect_ratio!r} is not supported.")
    return int(match[1]) if match[1] else None


def feature_layers(tower: Any, layers: Iterable[int]) -> list[int]:
    """Non-negative indices into the tower's hidden states, where 0 is the embeddings."""
    states = range(tower.num_hidden_layers + 1)
    try:
        return [states[layer] for layer in layers]
    except IndexError:
        raise CommandError(f"The vision tower has no layer {layers} to give features.") from None


def require(key: str, value: object, supported: Collection[object]) -> None:
    if value not in supported:
        raise CommandError(f"The {key} {value!r} is not supported here.")


def _sides(size: int | Mapping[str, int | None]) -> set[int]:
    return {size} if isinstance(size, int) else {side for side in size.values() if side}
