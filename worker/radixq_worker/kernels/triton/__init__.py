"""The kernels in Triton.

No kernel autotunes, and none is specialised on a value that changes from step to step, so the
engine's warm-up compiles every variant that serving will use.
"""

from radixq_worker.kernels.triton.elementwise import rms_norm, silu_and_mul
from radixq_worker.kernels.triton.matmul import linear
from radixq_worker.kernels.triton.paged_attention import attention
from radixq_worker.kernels.triton.rope import rope_and_store
from radixq_worker.kernels.triton.sampling import sample

__all__ = ["attention", "linear", "rms_norm", "rope_and_store", "sample", "silu_and_mul"]
