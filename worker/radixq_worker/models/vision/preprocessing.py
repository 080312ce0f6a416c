"""The settings that every one of transformers' image processors has."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from PIL import Image
from transformers.utils.constants import OPENAI_CLIP_MEAN, OPENAI_CLIP_STD

from radixq_worker.models.folders import read_json

CLIP = {"image_mean": OPENAI_CLIP_MEAN, "image_std": OPENAI_CLIP_STD}
HALVES = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}


def read_settings(folder: Path, defaults: Mapping[str, Any]) -> dict[str, Any]:
    """The image processor's. Dummy weights need no file."""
    return {**defaults, **stored_settings(folder)}


def stored_settings(folder: Path) -> dict[str, Any]:
    stored = read_json(folder / "processor_config.json").get("image_processor")
    stored = stored or read_json(folder / "preprocessor_config.json")
    return {key: value for key, value in stored.items() if value is not None}


@dataclass(frozen=True)
class Preprocessing:
    resample: Image.Resampling
    scale: float
    mean: Sequence[float]
    std: Sequence[float]

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Self:
        rescale, normalise = settings.get("do_rescale", True), settings.get("do_normalize", True)
        return cls(
            resample=Image.Resampling(settings.get("resample", Image.Resampling.BICUBIC)),
            scale=settings.get("rescale_factor", 1 / 255) if rescale else 1,
            mean=settings["image_mean"] if normalise else [0] * 3,
            std=settings["image_std"] if normalise else [1] * 3,
        )
