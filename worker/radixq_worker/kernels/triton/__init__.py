"""The kernels in Triton.

No kernel autotunes, and none is specialised on a value that changes from step to step, so the
engine's warm-up compiles every variant that serving will use.
"""

from radixq_worker.kernels.pytorch import top_logprobs
from radixq_worker.kernels.triton.delta_net import gated_delta_net
from radixq_worker.kernels.triton.drafts import accept_drafts, shift_features
from radixq_worker.kernels.triton.elementwise import activate, gate_heads, normalise, soft_cap
from radixq_worker.kernels.triton.fp8_matmul import fp8_linear, has_fp8
from radixq_worker.kernels.triton.lora import add_lora
from radixq_worker.kernels.triton.lora_by_head import add_lora_by_head
from radixq_worker.kernels.triton.matmul import linear
from radixq_worker.kernels.triton.moe import fused_moe
from radixq_worker.kernels.triton.packed_matmul import packed_linear
from radixq_worker.kernels.triton.paged_attention import attention
from radixq_worker.kernels.triton.patch_attention import patch_attention
from radixq_worker.kernels.triton.resample import resample
from radixq_worker.kernels.triton.residual import add_normalised
from radixq_worker.kernels.triton.rope import rope_and_store, store_latents
from radixq_worker.kernels.triton.routing import route
from radixq_worker.kernels.triton.sampling import apply_token_bitmask, sample
from radixq_worker.kernels.triton.slot_copies import pack_slots, unpack_slots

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
