"""The kernels in plain PyTorch: the path on a CPU, and the reference for the Triton ones."""

from radixq_worker.kernels.twins.elementwise import activate, normalise
from radixq_worker.kernels.twins.experts import mix_experts
from radixq_worker.kernels.twins.matmul import linear
from radixq_worker.kernels.twins.packed_matmul import packed_linear
from radixq_worker.kernels.twins.paged_attention import attention
from radixq_worker.kernels.twins.rope import rope_and_store
from radixq_worker.kernels.twins.sampling import keep_allowed, sample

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
