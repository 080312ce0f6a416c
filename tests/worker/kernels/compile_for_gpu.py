"""Compiles every kernel to machine code for a GPU that need not be here, and prints their names.

It runs as a process of its own, because in the tests' process kernels are interpreted.
"""

import re
import sys
from dataclasses import replace

import torch
from triton.backends.compiler import GPUTarget
from triton.runtime import JITFunction, driver

from radixq_worker.kernels import (
    Activation,
    AttentionParams,
    Branches,
    Clamp,
    DeltaInputs,
    DeltaState,
    DeltaWeights,
    Experts,
    ForwardBatch,
    Fp8Matrix,
    KVCache,
    Norm,
    Packed,
    Rotation,
    Routing,
    SharedPrefixes,
    Spans,
    deterministic,
)
from radixq_worker.kernels import triton as kernels
from radixq_worker.kernels.fp4 import pack_fp4
from radixq_worker.kernels.lora import HeadRows, LoraBatch, LoraSite
from radixq_worker.kernels.triton import fp8_inputs, fp8_product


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
    for name, value in zip(self.arg_names, args, strict=False):
        assert kernel.src.signature[name] != "i32" or value < 2**31, f"{name} needs 64 bits"
    if kernel.metadata.launch_pdl:
        before_waiting = kernel.asm["ptx"].split("griddepcontrol.wait")[0]
        assert not re.search(r"(ld|st|cp\.async)\S*\.global", before_waiting), kernel.name


def floats(*shape):
    return torch.zeros(shape, dtype=torch.bfloat16)


def ints(*shape):
    return torch.zeros(shape, dtype=torch.int32)


def packed(bits, outputs, inputs):
    width, dtype = (inputs // 4, torch.int16) if bits == 4 else (inputs, torch.uint8)
    codes = torch.zeros(outputs, width, dtype=dtype)
    return Packed(codes, torch.zeros(outputs, inputs // 128), 128)


def routes(rows):
    return kernels.route(floats(rows, 8), Routing(8, 2, True))


driver.set_active(AbsentGpu())
JITFunction.run = compile_only

cache, norm = KVCache(floats(9, 8, 128), floats(9, 8, 128)), Norm(floats(128), 1e-5)
shared = SharedPrefixes(ints(8), ints(4, 64))
batch = ForwardBatch(ints(20), ints(20), ints(20), ints(4, 8192), 8, ints(3), shared)
for params in (AttentionParams(0.1), AttentionParams(0.1, window=4096, cap=30)):
    kernels.attention(floats(20, 32, 128), cache, batch, params)
deterministic.attention(floats(20, 32, 128), cache, batch, params)
kernels.attention(floats(4200, 32, 128), cache, batch, AttentionParams(0.1))
qkv, per_head = floats(20, 48, 128), Norm(floats(32, 128), 1e-5, centred=True)
kernels.rope_and_store(qkv, Rotation(torch.zeros(20, 128)), cache, batch, (norm, norm))
kernels.rope_and_store(qkv, Rotation(torch.zeros(20, 128), True), cache, batch, (per_head,) * 2)
kernels.rope_and_store(qkv, None, cache, batch)
partial_rotation, wide = (
    Rotation(torch.zeros(20, 64)),
    KVCache(floats(9, 2, 512), floats(9, 2, 512)),
)
kernels.rope_and_store(qkv, partial_rotation, cache, batch, (norm,) * 3, keys_as_values=True)
kernels.rope_and_store(qkv, partial_rotation, None, batch, (norm,))
kernels.attention(floats(20, 16, 512), wide, batch, AttentionParams(0.1))
params = AttentionParams(0.1, window=1024, sinks=floats(16), bidirectional=True)
wide = KVCache(floats(9, 8, 256), floats(9, 8, 256))
kernels.attention(floats(20, 16, 256), wide, replace(batch, last_visible=ints(20)), params)
queries, latents = floats(20, 128, 576), KVCache(floats(9, 1, 64), floats(9, 1, 512))
kernels.store_latents(queries, floats(20, 576), norm, partial_rotation, latents, batch)
kernels.attention(queries, latents, batch, AttentionParams(0.1, latent=True))
for rows in (1, 8, 300):
    x, weight = floats(rows, 128), floats(64, 128)
    kernels.linear(x, weight, floats(64), norm=norm, activation=Activation.SWIGLU)
    kernels.linear(x, weight, add_to=floats(rows, 64))
kernels.normalise(x, Norm(floats(128), 1e-5, centred=True, bias=floats(128)))
kernels.activate(x, Activation.GELU)
kernels.soft_cap(floats(2, 262_144), 30)
x, wide = floats(20, 2816), Norm(floats(2816), 1e-6)
kernels.add_normalised(x, x, wide, next_norms=[wide] * 3)
kernels.add_normalised(x, Branches((x, x), (wide, wide)), wide, scale=floats(1))
kernels.linear(floats(1, 2816), floats(4224, 2816), activation=Activation.GEGLU)
# On a large GPU, one layer of the pool can have over 2 GiB.
pool = torch.zeros(16, 2048, dtype=torch.uint8).as_strided((1, 16, 2048), (2**32, 2048, 1))
for copy in (kernels.pack_slots, kernels.unpack_slots):
    copy(pool, ints(3), torch.zeros(3, 131_072, dtype=torch.uint8)[:, 65_536:])
kernels.gate_heads(floats(20, 16, 256), floats(20, 36, 256)[:, 1:32:2])
for rows, gate, add in (
    (1, Activation.SWIGLU, True),
    (64, Activation.SWIGLU, True),
    (300, Activation.GEGLU, False),
):
    experts, x = Experts(8, floats(8, 1024, 512), floats(8, 512, 512), gate), floats(rows, 512)
    kernels.fused_moe(x, routes(rows), experts, add_to=x if add else None)
for bits in (4, 8):
    weight, gate = packed(bits, 512, 2048), Activation.SWIGLU
    for rows in (1, 64, 256, 3000):
        kernels.packed_linear(floats(rows, 2048), weight, floats(512), norm=norm, activation=gate)
unsplit = packed(4, 32768, 2048)
for rows in (16, 32, 128, 256):
    kernels.packed_linear(floats(rows, 2048), unsplit, floats(32768), activation=gate)
experts = Experts(8, packed(4, 8 * 1024, 512), packed(8, 8 * 512, 512), gate)
kernels.fused_moe(floats(1, 512), routes(1), experts)
up, down = (pack_fp4(ints(8 * n, 320), torch.ones(8 * n, 10)) for n in (640, 320))
experts = Experts(8, up, down, gate, Clamp(7.0, 1.702), floats(8, 640), floats(8, 320))
for rows in (1, 64, 3000):
    kernels.fused_moe(floats(rows, 320), routes(rows), experts)
for rows in (1, 256, 3000):
    kernels.packed_linear(floats(rows, 320), pack_fp4(ints(512, 320), torch.ones(512, 20)))
routing = Routing(256, 8, True, 1, True, torch.zeros(256), 8, 4, 2.5, floats(256), True, True)
kernels.route(floats(2, 264), routing)
if kernels.has_fp8():
    cache = KVCache(*(part.to(torch.float8_e4m3fn) for part in cache))
    kernels.attention(floats(20, 32, 128), cache, batch, AttentionParams(0.1))
    kernels.rope_and_store(qkv, None, cache, batch)
    x, by_row = floats(2, 2048), Packed(weight.codes, torch.zeros(512, 1), 2048)
    fp8_inputs.round_inputs(x, Fp8Matrix(weight, input_scale=0.1), norm)
    for tile in (*fp8_product.TILES, fp8_product.FEW_TOKENS_TILE):
        fp8_product.choose_tile = lambda *_, tile=tile: tile
        fp8_product.fused_product(x, Fp8Matrix(by_row), 132, floats(512), norm, gate)
    fp8_product.fused_product(x, Fp8Matrix(by_row), 132, add_to=floats(2, 512))
    up, down = Fp8Matrix(packed(8, 8 * 1024, 512), 128), Fp8Matrix(packed(8, 8 * 512, 512))
    down.packed = Packed(down.packed.codes, torch.zeros(8 * 512, 1), 512)
    kernels.fused_moe(floats(300, 512), routes(300), Experts(8, up, down, gate))
kernels.patch_attention(floats(20, 3, 16, 72), Rotation(torch.zeros(20, 72)), Spans([20], ints(2)))
kernels.resample(torch.zeros(4, 9, 3, dtype=torch.uint8), ints(6, 5))
for tile in (deterministic.matmul.TILES[0], deterministic.matmul.TILES[-1]):
    fitted = tile.fitted(int(sys.argv[2]))
    deterministic.matmul.product(floats(2, 2048), floats(512, 2048), fitted, floats(512), gate)
deterministic.top_logprobs(floats(2, 50_000), ints(2), 5)
kernels.sample(floats(2, 50_000), torch.zeros(2, 4), torch.zeros(2, dtype=torch.int64))
kernels.accept_drafts(ints(5), ints(5), ints(5), ints(2, 257))
kernels.shift_features(floats(5, 4096), floats(9, 16, 4096), ints(5), ints(5))
kernels.apply_token_bitmask(floats(2, 50_000), ints(2, 1563), ints(2, 2))
state = DeltaState(floats(3, 32, 3, 384), torch.zeros(3, 32, 128, 128))
projections = DeltaInputs(*floats(20, 12352).split([8192, 4096, 32, 32], dim=1))
delta_weights = DeltaWeights(floats(8192, 4), torch.zeros(32), torch.zeros(32), floats(128), 1e-6)
kernels.gated_delta_net(projections, delta_weights, state, batch)
adapters = LoraBatch(ints(20).long(), {}, ints(17).long(), ints(17, 224, 3).long())
kernels.add_lora(
    floats(20, 4096), floats(20, 6144), LoraSite(0, 4096, (4096, 1024, 1024)), adapters
)
kernels.add_lora(
    floats(20, 4096), floats(20, 28672), LoraSite(4, 4096, (14336,) * 2), adapters, gate
)
heads, site = (floats(20, 128, 128), floats(20, 128, 512)), LoraSite(3, 512, (128 * 256,))
kernels.add_lora_by_head(*heads, site, adapters, HeadRows(0, True))
kernels.add_lora_by_head(*heads[::-1], site, adapters, HeadRows(128, False))
kernels.linear(floats(5, 512), floats(16_384, 512), activation=Activation.SWIGLU)
