"""LLaVA as its authors published it: a decoder's config, with the rest in keys that begin `mm_`."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import transformers

from radixq_shared.errors import CommandError
from radixq_worker.models.folders import locate, read_json
from radixq_worker.models.vision import llava
from radixq_worker.models.vision.interface import Loan, Vision, WeightNames
from radixq_worker.models.vision.llava_tiler import Tiler
from radixq_worker.models.vision.llava_tower import Tower, TowerSpec

# Many are of the model type "llava" whatever their decoder, so the architecture decides.
_DECODERS = {
    "LlavaLlamaForCausalLM": "llama",
    "LlavaMistralForCausalLM": "mistral",
    "LlavaQwenForCausalLM": "qwen2",
    "llava_llama": "llama",
    "llava_mistral": "mistral",
    "llava_qwen": "qwen2",
}
_TOWERS = {"clip": transformers.CLIPVisionConfig, "siglip": transformers.SiglipVisionConfig}
_PREFIX = "model.vision_tower.vision_tower.vision_model."


def decoder_config(raw: Mapping[str, Any]) -> dict[str, Any] | None:
    """The config as its decoder's, if it is in this layout."""
    names = [*(raw.get("architectures") or []), raw.get("model_type")]
    known = [_DECODERS[name] for name in names if name in _DECODERS]
    if not known or not raw.get("mm_vision_tower"):
        return None
    # Saving through transformers' own class leaves these behind, full of defaults.
    stray = ("architectures", "text_config", "vision_config")
    return {key: raw[key] for key in raw.keys() - stray} | {"model_type": known[0]}


def describe(raw: Mapping[str, Any], folder: Path) -> Vision:
    for key in ("mm_use_im_start_end", "mm_resampler_type", "s2"):
        llava.require(key, raw.get(key), [None, False])
    llava.require("mm_vision_select_feature", raw.get("mm_vision_select_feature"), [None, "patch"])
    beside = folder / raw["mm_vision_tower"]
    source = str(beside) if beside.is_dir() else raw["mm_vision_tower"]
    tower_folder = locate(source)
    tower = _tower_config(read_json(tower_folder / "config.json"))
    tiler = _tiler(raw, llava.plain_tiler(tower, tower_folder))
    spec = TowerSpec(
        config=tower,
        taps=llava.taps(tower, [raw.get("mm_vision_select_layer", -2)]),
        hidden_size=raw["hidden_size"],
        prefix=_PREFIX,
        projections=_projections(raw.get("mm_projector_type", "linear")),
        newline="model.image_newline",
    )
    names = WeightNames("model.", unused=spec.unused, loan=Loan(source, _PREFIX))
    return Vision(replace(llava.MARKUP, cuts_text=True), tiler, partial(Tower, spec, tiler), names)


def _tower_config(raw: Mapping[str, Any]) -> Any:
    """The tower's folder usually holds a model for text too."""
    kind = str(raw.get("model_type")).removesuffix("_vision_model")
    llava.require("vision tower", kind, _TOWERS)
    own = {
        key: value for key, value in raw.get("vision_config", raw).items() if key != "model_type"
    }
    return _TOWERS[kind](**own)


def _tiler(raw: Mapping[str, Any], plain: Tiler) -> Tiler:
    aspect_ratio = raw.get("image_aspect_ratio") or "square"
    merging = raw.get("mm_patch_merge_type", "flat")
    if aspect_ratio in ("square", "pad"):
        llava.require("mm_patch_merge_type", merging, ["flat"])
        return replace(plain, fit="pad") if aspect_ratio == "pad" else plain
    max_tiles = llava.tile_limit("image_aspect_ratio", aspect_ratio)
    pooling = raw.get("mm_spatial_pool_mode") or "bilinear"
    llava.require("mm_patch_merge_type", merging, ["spatial_unpad"])
    llava.require("mm_spatial_pool_mode", pooling, ["bilinear", "average", "max"])
    llava.require("mm_spatial_pool_stride", raw.get("mm_spatial_pool_stride"), [None, 2])
    tiler = llava.with_mosaics(plain, raw.get("image_grid_pinpoints"))
    return replace(tiler, max_tiles=max_tiles, pooling=pooling)


def _projections(kind: str) -> list[str]:
    if kind == "linear":
        return ["model.mm_projector"]
    if not (match := re.fullmatch(r"mlp([1-9])x_gelu", kind)):
        raise CommandError(f"The mm_projector_type {kind!r} is not supported.")
    return [f"model.mm_projector.{2 * index}" for index in range(int(match[1]))]
