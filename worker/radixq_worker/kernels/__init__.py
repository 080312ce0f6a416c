"""The operations that a model is made of: in Triton on CUDA, and in Numba on a CPU."""

import torch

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
        from radixq_worker.kernels.numba import NumbaKernels  # importing it compiles them

        return NumbaKernels(torch.get_num_threads())
    from radixq_worker.kernels import deterministic, triton  # Triton exists only on Linux

    if is_deterministic:
        return deterministic
    return triton
