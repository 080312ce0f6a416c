"""Compiles every kernel to machine code for a GPU that need not be here, and prints their names.

It runs as a process of its own, because in the tests' process kernels are interpreted.
"""

import sys

import torch
from triton.backends.compiler import GPUTarget
from triton.runtime import JITFunction, driver

from radixq_worker.kernels import Batch, KVCache, Norm, SharedPrefixes
from radixq_worker.kernels import triton as kernels


class AbsentGpu:
    def get_current_device(self):
        return 0

    def get_current_stream(self, device=0):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", int(sys.argv[1]), 32)


def compile_only(self, *args, grid, warmup, launch=JITFunction.run, **options):
    kernel = launch(self, *args, grid=grid, warmup=True, **options)
    print(kernel.name, kernel.metadata.shared)


def floats(*shape):
    return torch.zeros(shape, dtype=torch.bfloat16)


def ints(*shape):
    return torch.zeros(shape, dtype=torch.int32)


driver.set_active(AbsentGpu())
JITFunction.run = compile_only

cache, norm = KVCache(floats(9, 8, 128), floats(9, 8, 128)), Norm(floats(128), 1e-5)
shared = SharedPrefixes(ints(8), ints(4, 64))
batch = Batch(ints(20), ints(20), ints(20), ints(4, 8192), 8, ints(3), shared)
kernels.attention(floats(20, 32, 128), cache, batch)
kernels.rope_and_store(floats(20, 48, 128), torch.zeros(4, 128), cache, batch, (norm, norm))
for rows in (1, 8, 300):
    kernels.linear(floats(rows, 128), floats(64, 128), floats(64), norm=norm, gated=True)
    kernels.linear(floats(rows, 128), floats(64, 128), add_to=floats(rows, 64))
kernels.sample(floats(2, 50_000), torch.zeros(2, 4), torch.zeros(2, dtype=torch.int64))
