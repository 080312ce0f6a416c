"""The kernels in plain PyTorch: the path on a CPU, and the reference for the Triton ones."""

from radixq_worker.kernels.twins.matmul import linear, rms_norm, silu_and_mul
from radixq_worker.kernels.twins.paged_attention import attention
from radixq_worker.kernels.twins.rope import rope_and_store
from radixq_worker.kernels.twins.sampling import sample

__all__ = ["attention", "linear", "rms_norm", "rope_and_store", "sample", "silu_and_mul"]
