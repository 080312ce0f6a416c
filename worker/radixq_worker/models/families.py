"""The decoder families. Each is a function from its transformers config to a `DecoderSpec`."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from transformers import CONFIG_MAPPING, LlamaConfig

from radixq_shared.errors import CommandError, first_line
from radixq_worker.kernels import Activation
from radixq_worker.models.layers.rope import Rope
from radixq_worker.models.spec import DecoderSpec, MoESpec, Names

GROK_ARCHITECTURES = {"Grok1ForCausalLM", "Grok1ModelForCausalLM"}
# Families that transformers lacks. Their configs are read as Llama's, with these defaults.
_OWN_DEFAULTS: Mapping[str, dict[str, Any]] = {
    "internlm2": {"bias": True},
    "grok-1": {"tie_word_embeddings": False, "rms_norm_eps": 1e-5},
}


def is_grok(raw: Mapping[str, Any]) -> bool:
    """Grok-1 is published under several model types, of which one is "mixtral"."""
    return not GROK_ARCHITECTURES.isdisjoint(raw.get("architectures") or ())


def read_config(raw: Mapping[str, Any]) -> Any:
    """A text model's `config.json` as a transformers config. No code of its own is run."""
    family = "grok-1" if is_grok(raw) else str(raw.get("model_type"))
    _family(family)
    raw = copy.deepcopy(raw)  # transformers adds its defaults to the nested objects
    try:
        if family not in _OWN_DEFAULTS:
            return CONFIG_MAPPING[family].from_dict(dict(raw))
        config: Any = LlamaConfig.from_dict({**_OWN_DEFAULTS[family], **raw})
    except Exception as error:  # transformers' validators raise many types
        raise CommandError(f"The model's config.json is invalid: {first_line(error)}") from error
    config.model_type = family
    return config


def describe(config: Any) -> DecoderSpec:
    _require(
        config, is_causal=True, use_bidirectional_attention=False, dual_chunk_attention_config=None
    )
    try:
        return _family(config.model_type)(config)
    except AttributeError as error:
        raise CommandError(f"The model's config.json lacks {error.name}.") from error


def llama(config: Any) -> DecoderSpec:
    bias = config.attention_bias
    mlp_bias = getattr(config, "mlp_bias", False)
    return replace(_rotary(config), qkv_bias=bias, out_bias=bias, mlp_bias=mlp_bias)


def mistral(config: Any) -> DecoderSpec:
    return replace(_rotary(config), windows=_windows(config))


def qwen2(config: Any) -> DecoderSpec:
    return replace(mistral(config), qkv_bias=True)


def qwen3(config: Any) -> DecoderSpec:
    return replace(llama(config), qk_norm=True, windows=_windows(config))


def qwen2_5_vl(config: Any) -> DecoderSpec:
    spec, sections = qwen2(config), config.rope_parameters.get("mrope_section", (16, 24, 24))
    axes = [axis for axis, size in enumerate(sections) for _ in range(size)]
    return _with_axes(spec, axes, interleaved=False)


def qwen3_vl(config: Any) -> DecoderSpec:
    """Height and width take turns with time, so that each axis has fast and slow waves."""
    spec, sections = qwen3(config), config.rope_parameters.get("mrope_section", (24, 20, 20))
    axes = [i % 3 if i // 3 < sections[i % 3] else 0 for i in range(spec.head_dim // 2)]
    return _with_axes(spec, axes, interleaved=True)


def internlm2(config: Any) -> DecoderSpec:
    names = Names(
        head="output",
        embeddings="tok_embeddings",
        attention_norm="attention_norm",
        qkv=("attention.wqkv",),
        out="attention.wo",
        mlp_norm="ffn_norm",
        mlp="feed_forward",
        up=("w1", "w3"),
        down="w2",
    )
    return replace(_rotary(config), names=names, qkv_bias=config.bias, out_bias=config.bias)


def cohere(config: Any) -> DecoderSpec:
    return replace(
        _rotary(config, norm_eps=config.layer_norm_eps, interleaved=True),
        centred_norms=True,
        parallel=True,
        qkv_bias=config.attention_bias,
        out_bias=config.attention_bias,
        qk_norm=bool(config.use_qk_norm),
        qk_norm_per_head=True,
        logit_scale=config.logit_scale,
    )


def gpt_bigcode(config: Any) -> DecoderSpec:
    _require(config, add_cross_attention=False)
    activations = {
        "gelu": Activation.GELU,
        "gelu_new": Activation.GELU_TANH,
        "gelu_pytorch_tanh": Activation.GELU_TANH,
    }
    if config.activation_function not in activations:
        raise CommandError(f"activation_function {config.activation_function!r} is not supported.")
    return DecoderSpec(
        vocab_size=config.vocab_size,
        hidden_size=config.n_embd,
        mlp_size=config.n_inner or 4 * config.n_embd,
        layers=config.n_layer,
        heads=config.n_head,
        kv_heads=1 if config.multi_query else config.n_head,
        head_dim=config.n_embd // config.n_head,
        context_length=config.n_positions,
        context_is_fixed=True,
        rope=None,
        learned_positions=config.n_positions,
        norm_eps=config.layer_norm_epsilon,
        centred_norms=True,
        norm_bias=True,
        qkv_bias=True,
        out_bias=True,
        score_scale=None if config.scale_attn_weights else 1,
        activation=activations[config.activation_function],
        mlp_bias=True,
        tied_embeddings=config.tie_word_embeddings,
        names=Names(
            prefix="transformer.",
            embeddings="wte",
            final_norm="ln_f",
            layers="h",
            attention_norm="ln_1",
            qkv=("attn.c_attn",),
            out="attn.c_proj",
            mlp_norm="ln_2",
            up=("c_fc",),
            down="c_proj",
        ),
    )


_MIXTRAL_NAMES = Names(mlp="block_sparse_moe", up=("w1", "w3"), down="w2")


def mixtral(config: Any) -> DecoderSpec:
    _require(config, norm_topk_prob=True)
    moe = MoESpec(
        experts=config.num_local_experts,
        per_token=config.num_experts_per_tok,
        size=config.intermediate_size,
        renormalise=True,
    )
    return replace(mistral(config), moe=moe, names=_MIXTRAL_NAMES)


def qwen3_moe(config: Any) -> DecoderSpec:
    skipped = (i for i in range(config.num_hidden_layers) if (i + 1) % config.decoder_sparse_step)
    moe = MoESpec(
        experts=config.num_experts,
        per_token=config.num_experts_per_tok,
        size=config.moe_intermediate_size,
        renormalise=config.norm_topk_prob,
        dense_layers=frozenset([*skipped, *config.mlp_only_layers]),
    )
    return replace(qwen3(config), moe=moe)


def grok(config: Any) -> DecoderSpec:
    """As xAI's own code computes it. One conversion keeps xAI's names, and one has Mixtral's."""
    _require(config, residual_moe=False, attn_temperature_len=-1, rope_type=None)  # Grok-2's
    names = replace(_MIXTRAL_NAMES, attention_norm="pre_attn_norm", mlp_norm="pre_moe_norm")
    if hasattr(config, "num_experts"):
        names = replace(
            names,
            norm_weight="scale",
            qkv=("attn.q_proj", "attn.k_proj", "attn.v_proj"),
            out="attn.o_proj",
            mlp="moe_block",
            up=("linear", "linear_v"),
            down="linear_1",
        )
    cap = getattr(config, "max_attn_value", getattr(config, "attn_logit_softcapping", 30))
    return replace(
        _rotary(config, activation=Activation.GEGLU),
        names=names,
        embedding_scale=config.embedding_multiplier_scale,
        output_norms=True,
        score_scale=getattr(config, "attn_output_multiplier", None),
        score_cap=cap if cap > 0 else None,
        moe=MoESpec(
            experts=getattr(config, "num_experts", None) or config.num_local_experts,
            per_token=config.num_experts_per_tok,
            size=config.intermediate_size,
            renormalise=False,
        ),
        logit_scale=config.output_multiplier_scale,
    )


FAMILIES: Mapping[str, Callable[[Any], DecoderSpec]] = {
    "cohere": cohere,
    "gpt_bigcode": gpt_bigcode,
    "grok-1": grok,
    "internlm2": internlm2,
    "llama": llama,
    "mistral": mistral,
    "mixtral": mixtral,
    "qwen2": qwen2,
    "qwen2_5_vl_text": qwen2_5_vl,
    "qwen3": qwen3,
    "qwen3_moe": qwen3_moe,
    "qwen3_vl_text": qwen3_vl,
}


def _family(model_type: str) -> Callable[[Any], DecoderSpec]:
    if model_type not in FAMILIES:
        raise CommandError(
            f"The architecture {model_type!r} is not supported. Supported decoders: "
            f"{', '.join(FAMILIES)}."
        )
    return FAMILIES[model_type]


def _rotary(
    config: Any,
    norm_eps: float | None = None,
    interleaved: bool = False,
    activation: Activation = Activation.SWIGLU,
) -> DecoderSpec:
    """What the families that spell their config as Llama does have in common."""
    if activation == Activation.SWIGLU:
        _require(config, hidden_act="silu")
    _require(config, rope_interleaved=interleaved)
    rope = Rope.from_parameters(config.rope_parameters, config.max_position_embeddings, interleaved)
    stated = 0 if rope.is_bounded else getattr(config, "model_max_length", None) or 0
    heads = config.num_attention_heads
    return DecoderSpec(
        vocab_size=config.vocab_size,
        hidden_size=config.hidden_size,
        mlp_size=config.intermediate_size,
        layers=config.num_hidden_layers,
        heads=heads,
        kv_heads=config.num_key_value_heads,
        head_dim=getattr(config, "head_dim", None) or config.hidden_size // heads,
        context_length=max(rope.context_length, stated),
        context_is_fixed=rope.is_bounded,
        rope=rope,
        norm_eps=config.rms_norm_eps if norm_eps is None else norm_eps,
        activation=activation,
        tied_embeddings=getattr(config, "tie_word_embeddings", False),
    )


def _windows(config: Any) -> dict[int, int]:
    window = getattr(config, "sliding_window", None)
    kinds = getattr(config, "layer_types", None) or ["sliding_attention"] * config.num_hidden_layers
    if unknown := set(kinds) - {"full_attention", "sliding_attention"}:
        raise CommandError(f"layer_types {min(unknown)!r} is not supported.")
    return {i: window for i, kind in enumerate(kinds) if window and kind == "sliding_attention"}


def _with_axes(spec: DecoderSpec, axes: list[int], interleaved: bool) -> DecoderSpec:
    if spec.rope is None or len(axes) != spec.head_dim // 2 or max(axes) > 2:
        raise CommandError("mrope_section must divide half of a head among three axes.")
    if spec.rope.parameters.get("mrope_interleaved") not in (interleaved, None):
        raise CommandError(f"mrope_interleaved {not interleaved} is not supported.")
    return replace(spec, rope=replace(spec.rope, mrope_axes=tuple(axes)))


def _require(config: Any, **supported: object) -> None:
    """Refuse options that would change the result, unless they are absent or have these values."""
    for name, value in supported.items():
        if (found := getattr(config, name, None)) not in (value, None):
            raise CommandError(f"{name} {found!r} is not supported.")
