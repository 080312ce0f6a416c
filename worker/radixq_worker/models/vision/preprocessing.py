"""The settings that every one of transformers' image processors has."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from PIL import Image
from transformers.utils.constants import OPENAI_CLIP_MEAN, OPENAI_CLIP_STD

from radixq_shared.errors import CommandError
from radixq_worker.models.loading.hub import read_json
from radixq_worker.models.loading.unread_keys import refuse_unread

CLIP_NORMALISATION = {"image_mean": OPENAI_CLIP_MEAN, "image_std": OPENAI_CLIP_STD}
SIGLIP_NORMALISATION = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}


_COMMON_KEYS = (
    *("do_resize", "size", "resample", "do_rescale", "rescale_factor"),
    *("do_normalize", "image_mean", "image_std"),
    # Pictures are always RGB here, and the rest are about batches, arrays and video.
    *("do_convert_rgb", "do_pad", "default_to_square", "disable_grouping", "video_sampling"),
)


def read_settings(
    folder: Path, defaults: Mapping[str, Any], classes: tuple[str, ...], keys: tuple[str, ...]
) -> dict[str, Any]:
    """The image processor's settings. The file is optional, so that dummy weights need none.

    `classes` are prefixes of the processor classes that the family implements, and `keys` are the
    settings that the family reads besides the common ones."""
    stored = stored_settings(folder)
    if not str(kind := stored.get("image_processor_type", classes[0])).startswith(classes):
        raise CommandError(f"The image_processor_type {kind!r} is not supported for this model.")
    refuse_unread("the image processor's config", stored, _COMMON_KEYS + keys)
    return {**defaults, **stored}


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
