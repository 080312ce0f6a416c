"""A PEFT adapter's files: their identity, and the matrices that they add to a model."""

import hashlib
import io
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Self

import safetensors.torch
import torch
from torch import Tensor

from radixq_shared.errors import CommandError, first_line
from radixq_worker.kernels.lora import MAX_RANK, LoraMatrices
from radixq_worker.models.loading.adapter_config import AdapterConfig
from radixq_worker.models.loading.weights import FLOAT_TYPES

_MATRIX = re.compile(r"(?:base_model\.model\.)?(.+)\.lora_([AB])(?:\.default)?\.weight")
# What comes before the decoder's own names depends on the class that was trained, and on the
# version of transformers.
_WRAPPERS = re.compile(r"^((model|language_model|text_model|transformer)\.)+")

# Loading holds the file, its tensors, and those in float32, which may be twice as large.
_LOADING_COPIES = 4


def loading_bytes(folder: Path) -> int:
    """The most memory that `StoredAdapter` takes to give the matrices."""
    with _opened(folder) as (_, weights):
        return _LOADING_COPIES * weights.stat().st_size


def read_digest(folder: Path) -> str:
    """That of `StoredAdapter`, without holding a file that may not fit in memory."""
    with _opened(folder) as (config, weights), weights.open("rb") as file:
        return _digest(config, iter(partial(file.read, 1 << 20), b""))


def _digest(config: AdapterConfig, weights: Iterable[bytes]) -> str:
    hashed = hashlib.sha256(repr(config).encode())
    for piece in weights:
        hashed.update(piece)
    return hashed.hexdigest()[:32]


@contextmanager
def _opened(folder: Path) -> Iterator[tuple[AdapterConfig, Path]]:
    """Its config, and the file of its weights."""
    files = [folder / f"adapter_model.{suffix}" for suffix in ("safetensors", "bin")]
    try:
        if not (config := folder / "adapter_config.json").is_file():
            raise CommandError(f"{folder} has no adapter_config.json{_advice(folder)}.")
        parsed = AdapterConfig.parse(config.read_bytes())
        if not (weights := next(filter(Path.is_file, files), None)):
            raise CommandError(f"{folder} has no adapter_model.safetensors or .bin.")
        yield parsed, weights
    except OSError as error:
        raise CommandError(f"Cannot read {folder}: {first_line(error)}") from error


def _advice(folder: Path) -> str:
    """A trainer's output folder has an adapter for each checkpoint."""
    if inner := sorted(path.parent.name for path in folder.glob("*/adapter_config.json")):
        return f". Give one of its folders that has, such as {inner[0]}"
    return ", so it is not a PEFT adapter"


@dataclass(frozen=True)
class StoredAdapter:
    """The files are read once, so the digest is of the very bytes that are loaded."""

    config: AdapterConfig
    data: bytes
    is_pickled: bool

    @classmethod
    def read(cls, folder: Path) -> Self:
        with _opened(folder) as (config, weights):
            return cls(config, weights.read_bytes(), weights.suffix == ".bin")

    @cached_property
    def digest(self) -> str:
        """Of all that the adapter's arithmetic depends on."""
        return _digest(self.config, [self.data])

    def matrices(self, shapes: Mapping[str, tuple[int, int]]) -> dict[str, LoraMatrices]:
        """In float32, by the model's names. `shapes` are those of `LoraTargets`."""
        own_names = {_WRAPPERS.sub("", name): name for name in shapes}
        matrices = {}
        for module, (a, b) in self._pairs().items():
            if name := own_names.get(_WRAPPERS.sub("", module)):
                self._check(module, a, b, *shapes[name])
                matrices[name] = LoraMatrices(a.float(), b.float() * self.config.scale(module))
            elif b.any():  # training on text alone leaves a vision tower's at zero
                raise CommandError(
                    f"It changes {module}, which is not one of this model's dense projections. "
                    "LoRA is not supported on routed experts, routers, the LM head or vision."
                )
        if not matrices:
            raise CommandError("It changes none of this model's projections.")
        return matrices

    def _pairs(self) -> dict[str, LoraMatrices]:
        halves: dict[str, dict[str, Tensor]] = {}
        for name, tensor in self._tensors().items():
            if not (match := _MATRIX.fullmatch(name)):
                raise CommandError(f"It holds {name}, but only lora_A and lora_B are supported.")
            if tensor.dtype not in FLOAT_TYPES:
                raise CommandError(f"{name} is {tensor.dtype}, which is not supported.")
            halves.setdefault(match[1], {})[match[2]] = tensor
        if lone := [module for module, pair in halves.items() if len(pair) < 2]:
            raise CommandError(f"{min(lone)} has only one of lora_A and lora_B.")
        return {module: LoraMatrices(pair["A"], pair["B"]) for module, pair in halves.items()}

    def _tensors(self) -> dict[str, Tensor]:
        """A pickle that names any code is refused."""
        try:
            if not self.is_pickled:
                return safetensors.torch.load(self.data)
            found = torch.load(io.BytesIO(self.data), "cpu", weights_only=True)
            return {str(name): Tensor.detach(tensor) for name, tensor in found.items()}
        except Exception as error:  # a damaged pickle raises almost anything
            raise CommandError("Its weights are damaged, or are not plain tensors.") from error

    def _check(self, module: str, a: Tensor, b: Tensor, outputs: int, inputs: int) -> None:
        if (rank := self.config.rank(module)) > MAX_RANK:
            raise CommandError(f"{module} has rank {rank}, but the most is {MAX_RANK}.")
        if (a.shape, b.shape) != ((rank, inputs), (outputs, rank)):
            raise CommandError(
                f"{module} has matrices of {list(a.shape)} and {list(b.shape)}, but rank {rank} "
                f"on this model implies {[rank, inputs]} and {[outputs, rank]}. Was it trained "
                "on another model?"
            )
