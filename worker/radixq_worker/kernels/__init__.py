"""The operations that a model is made of: in Triton on CUDA, and in PyTorch elsewhere."""

import torch

from radixq_worker.kernels import pytorch
from radixq_worker.kernels.fp8 import Fp8Matrix
from radixq_worker.kernels.interface import (
    Activation,
    AttentionParams,
    Experts,
    ExpertWeights,
    ForwardBatch,
    Kernels,
    KVCache,
    Norm,
    Rotation,
    SharedPrefixes,
    Spans,
)
from radixq_worker.kernels.packed import Packed

__all__ = [
    "Activation",
    "AttentionParams",
    "ExpertWeights",
    "Experts",
    "ForwardBatch",
    "Fp8Matrix",
    "KVCache",
    "Kernels",
    "Norm",
    "Packed",
    "Rotation",
    "SharedPrefixes",
    "Spans",
    "kernels_for",
]


def kernels_for(device: torch.device, is_deterministic: bool = False) -> Kernels:
    if device.type != "cuda":
        return pytorch
    from radixq_worker.kernels import deterministic, triton  # Triton exists only on Linux

    if is_deterministic:
        return deterministic
    return triton
