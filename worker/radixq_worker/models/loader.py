"""Building a model and filling in its weights."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from torch import Tensor

from radixq_worker.kernels import Kernels
from radixq_worker.models import idefics3, weights
from radixq_worker.models.checkpoint import Checkpoint
from radixq_worker.models.decoder import Decoder

# Saved by some checkpoints, though they follow from the config.
_DERIVED = re.compile(r"(rotary_emb\.(inv_freq|cos_cached|sin_cached)|\.attn\.(masked_)?bias)$")
# What a text model keeps when it is cut out of a vision model.
_VISION = re.compile(r"(^|\.)(vision_tower|mm_projector|image_newline)(\.|$)")


@dataclass(frozen=True)
class Model:
    decoder: Decoder
    tower: idefics3.Tower | None

    @classmethod
    def allocate(cls, checkpoint: Checkpoint, kernels: Kernels, like: Tensor) -> Self:
        tower = idefics3.Tower(checkpoint, like) if checkpoint.has_vision else None
        return cls(Decoder(checkpoint.decoder, kernels, like), tower)

    def weights(self) -> dict[str, weights.Weight]:
        return self.decoder.weights | dict(self.tower.named_weights() if self.tower else ())


def randomise(model: Model) -> None:
    weights.randomise(model.weights(), model.decoder.embeddings.device)


def load(model: Model, folder: Path) -> None:
    names, stored = model.decoder.spec.names, weights.stored_in(folder)
    if f"{names.embeddings}.weight" in stored:  # saved without a head, as embedding models are
        heads = (names.head, "score.")
        stored = {n if n.startswith(heads) else names.prefix + n: t for n, t in stored.items()}

    def is_leftover(name: str) -> bool:
        unused_head = name == f"{names.head}.weight"  # it is tied, or the task needs none
        return bool(
            unused_head or _DERIVED.search(name) or (not model.tower and _VISION.search(name))
        )

    weights.fill(model.weights(), stored, is_leftover)
