"""The Triton kernels of `--deterministic`, in which a token's result depends on no other token.

Floating-point addition is not associative, so every sum here has one order whatever the batch.
The usual kernels serve for the rest, such as norms and RoPE, where each row has its own program.
"""

from typing import NoReturn

from radixq_worker.kernels.deterministic.matmul import linear
from radixq_worker.kernels.deterministic.paged_attention import attention
from radixq_worker.kernels.deterministic.sampling import sample, top_logprobs
from radixq_worker.kernels.triton import (
    accept_drafts,
    activate,
    add_normalised,
    apply_token_bitmask,
    gate_heads,
    has_fp8,
    normalise,
    pack_slots,
    patch_attention,
    resample,
    rope_and_store,
    route,
    shift_features,
    soft_cap,
    store_latents,
    unpack_slots,
)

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


def _refused_at_start(*args: object, **options: object) -> NoReturn:
    raise NotImplementedError("This operation has no deterministic kernel.")


add_lora = add_lora_by_head = _refused_at_start
fp8_linear = fused_moe = gated_delta_net = packed_linear = _refused_at_start
