"""Building a model and filling in its weights."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from torch import Tensor

from radixq_shared.errors import CommandError
from radixq_shared.jobs import Task
from radixq_worker.models.decoder import Decoder
from radixq_worker.models.layers.backend import Backend
from radixq_worker.models.loading import weights
from radixq_worker.models.loading.hub import locate
from radixq_worker.models.loading.model_config import ModelConfig
from radixq_worker.models.spec import DecoderSpec
from radixq_worker.models.vision.interface import ExternalTower, Tower, WeightNames

# Some models store these buffers, though they follow from the config.
_DERIVED = re.compile(r"(rotary_emb\.(inv_freq|cos_cached|sin_cached)|\.attn\.(masked_)?bias)$")
# A text model that was extracted from a vision model may still have these.
_VISION = re.compile(r"(^|\.)(vision_tower|mm_projector|image_newline)(\.|$)")


@dataclass(frozen=True)
class ModelAndTower:
    decoder: Decoder
    tower: Tower | None = None
    vision_names: WeightNames | None = None

    @classmethod
    def allocate(cls, config: ModelConfig, backend: Backend) -> Self:
        """With unfilled weights."""
        decoder, vision = Decoder(config.decoder, backend), config.vision
        return cls(decoder, vision.tower(backend), vision.names) if vision else cls(decoder)

    def weights(self) -> dict[str, weights.Weight]:
        return self.decoder.weights | dict(self.tower.named_weights() if self.tower else ())


def randomise(model: ModelAndTower) -> None:
    weights.randomise(model.weights(), model.decoder.device)


def load(model: ModelAndTower, folder: Path) -> None:
    names, stored = model.decoder.spec.names, weights.stored_in(folder)
    if model.vision_names:
        stored = _renamed(stored, model.vision_names)
    elif f"{names.embeddings}.weight" in stored:  # saved without a head, as embedding models are
        heads = (names.head, "score.")
        stored = {n if n.startswith(heads) else names.prefix + n: t for n, t in stored.items()}

    _check_tied_head(model.decoder.spec, stored)
    quantisation = model.decoder.spec.quantisation

    def is_leftover(name: str) -> bool:
        unused_head = name == f"{names.head}.weight"  # tied, or not needed for the task
        if unused_head or _DERIVED.search(name):
            return True
        if quantisation and name.endswith(quantisation.unused):
            return True
        if model.vision_names:
            return name.startswith(model.vision_names.unused)
        return bool(_VISION.search(name))

    weights.fill(model.weights(), stored, is_leftover)


def weight_files(config: ModelConfig) -> list[Path]:
    """The files that `load` reads, including those of an external vision tower."""
    files = weights.files_in(config.folder)
    external_tower = config.vision.names.external_tower if config.vision else None
    if external_tower and _lacks_tower(weights.stored_in(config.folder), external_tower):
        files += weights.files_in(locate(external_tower.source, weights=True))
    return files


def _check_tied_head(spec: DecoderSpec, stored: weights.Stored) -> None:
    names = [f"{spec.names.head}.weight", f"{spec.names.prefix}{spec.names.embeddings}.weight"]
    if spec.task == Task.GENERATE and spec.tied_embeddings and all(n in stored for n in names):
        head, embeddings = (stored[name]() for name in names)
        if not head.to(embeddings.dtype).equal(embeddings):
            raise CommandError(
                f"The config sets tie_word_embeddings, but {names[0]} differs from the embeddings. "
                "Set it to false to use that head."
            )


def _renamed(stored: weights.Stored, names: WeightNames) -> weights.Stored:
    """A vision model's weights, under the names that its family gives them."""

    def canonical(name: str) -> str:
        alias = max(filter(name.startswith, names.aliases), key=len, default=None)
        return names.aliases[alias] + name.removeprefix(alias) if alias else name

    own = {canonical(name): read for name, read in stored.items()}
    if names.external_tower and _lacks_tower(own, names.external_tower):
        return own | _external_weights(names.external_tower)
    return own


def _lacks_tower(stored: weights.Stored, external_tower: ExternalTower) -> bool:
    return not any(name.startswith(external_tower.prefix) for name in stored)


def _external_weights(external_tower: ExternalTower) -> dict[str, Callable[[], Tensor]]:
    """The tower's weights. Their files may also hold a text encoder, as CLIP's do."""
    stored = weights.stored_in(locate(external_tower.source, weights=True))
    prefix = "vision_model." if any(name.startswith("vision_model.") for name in stored) else ""
    return {
        external_tower.prefix + name.removeprefix(prefix): read
        for name, read in stored.items()
        if name.startswith(prefix)
    }
