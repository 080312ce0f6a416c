"""The operations that a model is made of: Triton on CUDA, and their PyTorch twins elsewhere."""

import torch

from radixq_worker.kernels import pytorch
from radixq_worker.kernels.interface import (
    Activation,
    Batch,
    Experts,
    Kernels,
    KVCache,
    Norm,
    Rotation,
    Scoring,
    SharedPrefixes,
)
from radixq_worker.kernels.packed import Packed

__all__ = [
    "Activation",
    "Batch",
    "Experts",
    "KVCache",
    "Kernels",
    "Norm",
    "Packed",
    "Rotation",
    "Scoring",
    "SharedPrefixes",
    "kernels_for",
]


def kernels_for(device: torch.device) -> Kernels:
    if device.type != "cuda":
        return pytorch
    from radixq_worker.kernels import triton  # Triton exists only on Linux

    return triton
