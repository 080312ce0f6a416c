"""The GPU that kernels are compiled for."""

import triton
from triton.language.target_info import cuda_capability_geq


@triton.constexpr_function
def is_hopper() -> bool:
    """The largest tiles need its shared memory, which later consumer cards lack."""
    return bool(cuda_capability_geq(9) and not cuda_capability_geq(10))
