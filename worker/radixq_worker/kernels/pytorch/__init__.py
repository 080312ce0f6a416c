"""The kernels in plain PyTorch: the path on a CPU, and the reference for the Triton ones."""

from radixq_worker.kernels.pytorch.elementwise import activate, normalise
from radixq_worker.kernels.pytorch.matmul import linear
from radixq_worker.kernels.pytorch.moe import mix_experts
from radixq_worker.kernels.pytorch.packed_matmul import packed_linear
from radixq_worker.kernels.pytorch.paged_attention import attention
from radixq_worker.kernels.pytorch.rope import rope_and_store
from radixq_worker.kernels.pytorch.sampling import keep_allowed, sample

__all__ = [
    "activate",
    "attention",
    "keep_allowed",
    "linear",
    "mix_experts",
    "normalise",
    "packed_linear",
    "rope_and_store",
    "sample",
]
