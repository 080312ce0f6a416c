"""Building a model and filling in its weights."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import torch
from rich.console import Console
from rich.progress import track
from safetensors import SafetensorError, safe_open
from torch import Tensor

from radixq_shared.errors import CommandError, first_line
from radixq_worker.kernels import Kernels
from radixq_worker.models import idefics3
from radixq_worker.models.checkpoint import Checkpoint, read_json
from radixq_worker.models.decoder import Decoder

# Saved by some checkpoints, though derived from the config or tied to another weight.
_LEFTOVERS = ("rotary_emb.inv_freq", "lm_head.weight")


@dataclass(frozen=True)
class Model:
    decoder: Decoder
    tower: idefics3.Tower | None

    @classmethod
    def allocate(cls, checkpoint: Checkpoint, kernels: Kernels, like: Tensor) -> Self:
        tower = idefics3.Tower(checkpoint, like) if checkpoint.has_vision else None
        return cls(Decoder(checkpoint.decoder, kernels, like), tower)

    def weights(self) -> dict[str, Tensor]:
        if self.tower is None:
            return dict(self.decoder.named_weights("model."))
        decoder = self.decoder.named_weights(idefics3.DECODER_PREFIX)
        return dict([*decoder, *self.tower.named_weights()])


def randomise(model: Model) -> None:
    """Draw matrices from N(0, 0.02), the same in every process. Norms are 1 and biases 0."""
    generator = torch.Generator(model.decoder.embeddings.device).manual_seed(0)
    for name, weight in model.weights().items():
        if weight.dim() > 1:
            weight.normal_(0, 0.02, generator=generator)
        else:
            weight.fill_(0 if name.endswith("bias") else 1)


def load(model: Model, folder: Path) -> None:
    """Fill every weight from safetensors files. One that is missing or left over is an error."""
    targets = model.weights()
    try:
        sources = {name: path for path in _shards(folder) for name in _names_in(path)}
        extra = {name for name in sources.keys() - targets if not name.endswith(_LEFTOVERS)}
        for problem, names in (("lacks", targets.keys() - sources), ("has unexpected", extra)):
            if names:
                raise CommandError(
                    f"The checkpoint {problem} weights: {min(names)} ({len(names)} in all)."
                )
        console = Console(stderr=True)
        quiet = not console.is_terminal
        for name in track(
            targets, "Loading weights", console=console, transient=True, disable=quiet
        ):
            # Opened for each weight, so that the file's pages don't stay mapped beside the copy.
            with safe_open(sources[name], "pt") as shard:
                _copy(name, shard.get_tensor(name), targets[name])
    except (OSError, SafetensorError) as error:
        raise CommandError(f"Cannot read the weights in {folder}: {first_line(error)}") from error


def _shards(folder: Path) -> list[Path]:
    index = read_json(folder / "model.safetensors.index.json").get("weight_map", {})
    shards = {folder / name for name in index.values()} or set(folder.glob("model*.safetensors"))
    if not shards:
        raise CommandError(
            f"{folder} has no safetensors weights. --load-format dummy would use random ones."
        )
    return sorted(shards)


def _names_in(path: Path) -> list[str]:
    with safe_open(path, "pt") as shard:
        return list(shard.keys())


def _copy(name: str, source: Tensor, target: Tensor) -> None:
    if source.shape != target.shape:
        raise CommandError(
            f"The weight {name} has the shape {list(source.shape)}, but the config implies "
            f"{list(target.shape)}."
        )
    target.copy_(source)
