"""The operations that a model is made of: Triton on CUDA, and their PyTorch twins elsewhere."""

import torch

from radixq_worker.kernels import twins
from radixq_worker.kernels.interface import Batch, Kernels, KVCache, Norm, SharedPrefixes

__all__ = ["Batch", "KVCache", "Kernels", "Norm", "SharedPrefixes", "kernels_for"]


def kernels_for(device: torch.device) -> Kernels:
    if device.type != "cuda":
        return twins
    from radixq_worker.kernels import triton  # Triton exists only on Linux

    return triton
