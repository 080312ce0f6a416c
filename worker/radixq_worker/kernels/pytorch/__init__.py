"""The kernels in plain PyTorch: the reference for the others, and part of the path on a CPU."""

from radixq_worker.kernels.pytorch.delta_net import gated_delta_net
from radixq_worker.kernels.pytorch.drafts import accept_drafts, shift_features
from radixq_worker.kernels.pytorch.elementwise import activate, gate_heads, normalise, soft_cap
from radixq_worker.kernels.pytorch.fp8_matmul import fp8_linear, has_fp8
from radixq_worker.kernels.pytorch.lora import add_lora, add_lora_by_head
from radixq_worker.kernels.pytorch.matmul import linear
from radixq_worker.kernels.pytorch.moe import fused_moe
from radixq_worker.kernels.pytorch.packed_matmul import packed_linear
from radixq_worker.kernels.pytorch.paged_attention import attention
from radixq_worker.kernels.pytorch.patch_attention import patch_attention
from radixq_worker.kernels.pytorch.resample import resample
from radixq_worker.kernels.pytorch.residual import add_normalised
from radixq_worker.kernels.pytorch.rope import rope_and_store, store_latents
from radixq_worker.kernels.pytorch.routing import route
from radixq_worker.kernels.pytorch.sampling import apply_token_bitmask, sample, top_logprobs
from radixq_worker.kernels.pytorch.slot_copies import pack_slots, unpack_slots

__all__ = [
    "accept_drafts",
    "activate",
    "add_lora",
    "add_lora_by_head",
    "add_normalised",
    "apply_token_bitmask",
    "attention",
    "fp8_linear",
    "fused_moe",
    "gate_heads",
    "gated_delta_net",
    "has_fp8",
    "linear",
    "normalise",
    "pack_slots",
    "packed_linear",
    "patch_attention",
    "resample",
    "rope_and_store",
    "route",
    "sample",
    "shift_features",
    "soft_cap",
    "store_latents",
    "top_logprobs",
    "unpack_slots",
]
