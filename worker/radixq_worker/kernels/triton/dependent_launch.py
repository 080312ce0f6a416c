"""Programmatic dependent launch, on Hopper and later.

A decode step is hundreds of short kernels. With this, each one starts while the kernel before it
flushes its writes. Starting it any earlier, with `gdc_launch_dependents`, measures slower.
"""

import triton
import triton.language as tl
from triton.language.target_info import cuda_capability_geq

# A kernel with this decorator must call `wait_for_inputs` before it reads or writes memory.
launched_early = triton.heuristics({"launch_pdl": lambda _: bool(cuda_capability_geq(9))})


@triton.jit
def wait_for_inputs() -> None:
    if cuda_capability_geq(9):
        tl.extra.cuda.gdc_wait()
