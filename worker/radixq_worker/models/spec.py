"""What distinguishes one decoder from another, read from a transformers config."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from radixq_shared.errors import CommandError
from radixq_worker.models.rope import Rope


@dataclass(frozen=True, kw_only=True)
class DecoderSpec:
    vocab_size: int
    hidden_size: int
    mlp_size: int
    layers: int
    heads: int
    kv_heads: int
    head_dim: int
    norm_eps: float
    rope: Rope
    context_length: int
    tied_embeddings: bool
    attention_bias: bool = False
    mlp_bias: bool = False
    qk_norm: bool = False


def llama(config: Any) -> DecoderSpec:
    if config.hidden_act != "silu":
        raise CommandError(f"The activation {config.hidden_act!r} is not supported.")
    rope = Rope.from_parameters(config.rope_parameters)
    stretched = rope.context_length(config.max_position_embeddings)
    return DecoderSpec(
        vocab_size=config.vocab_size,
        hidden_size=config.hidden_size,
        mlp_size=config.intermediate_size,
        layers=config.num_hidden_layers,
        heads=config.num_attention_heads,
        kv_heads=config.num_key_value_heads,
        head_dim=config.head_dim,
        norm_eps=config.rms_norm_eps,
        rope=rope,
        context_length=max(stretched, getattr(config, "model_max_length", None) or 0),
        tied_embeddings=config.tie_word_embeddings,
        attention_bias=config.attention_bias,
        mlp_bias=getattr(config, "mlp_bias", False),
    )


def qwen3(config: Any) -> DecoderSpec:
    if set(config.layer_types) != {"full_attention"}:
        raise CommandError("Sliding-window attention is not supported.")
    return replace(llama(config), qk_norm=True)


FAMILIES: Mapping[str, Callable[[Any], DecoderSpec]] = {"llama": llama, "qwen3": qwen3}
