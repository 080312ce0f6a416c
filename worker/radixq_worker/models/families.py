"""The decoder families. Each is a function from its transformers config to a `DecoderSpec`."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from transformers import CONFIG_MAPPING, LlamaConfig

from radixq_shared.errors import CommandError, first_line
from radixq_worker.kernels import Activation
from radixq_worker.models.layers.attention import AttentionNames, AttentionSpec
from radixq_worker.models.layers.block import LayerSpec, NormNames
from radixq_worker.models.layers.factory import NormSpec
from radixq_worker.models.layers.interface import FeedForwardSpec
from radixq_worker.models.layers.mlp import MlpNames, MlpSpec
from radixq_worker.models.layers.moe import MoESpec
from radixq_worker.models.layers.rope import Rope
from radixq_worker.models.spec import DecoderSpec, Names

GROK_ARCHITECTURES = {"Grok1ForCausalLM", "Grok1ModelForCausalLM"}
# The config of a family that transformers lacks is read as Llama's, with these defaults.
_OWN_DEFAULTS: Mapping[str, dict[str, Any]] = {
    "internlm2": {"bias": True},
    "grok-1": {"tie_word_embeddings": False, "rms_norm_eps": 1e-5},
}


def is_grok(raw: Mapping[str, Any]) -> bool:
    """Grok-1 is published under several model types, including "mixtral"."""
    return not GROK_ARCHITECTURES.isdisjoint(raw.get("architectures") or ())


def read_config(raw: Mapping[str, Any]) -> Any:
    """A text model's `config.json` as a transformers config. None of the model's code is run."""
    family = "grok-1" if is_grok(raw) else str(raw.get("model_type"))
    _family(family)
    raw = copy.deepcopy(raw)  # transformers adds its defaults to the nested objects
    try:
        if family in CONFIG_MAPPING and family not in _OWN_DEFAULTS:
            return CONFIG_MAPPING[family].from_dict(dict(raw))
        config: Any = LlamaConfig.from_dict({**_OWN_DEFAULTS.get(family, {}), **raw})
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
    layer = LayerSpec(*_llama_halves(config))
    return _decoder(config, [layer] * config.num_hidden_layers)


def mistral(config: Any) -> DecoderSpec:
    return _decoder(config, _windowed(config, _attention(config), _mlp(config)))


def qwen2(config: Any) -> DecoderSpec:
    attention = replace(_attention(config), qkv_bias=True)
    return _decoder(config, _windowed(config, attention, _mlp(config)))


def qwen3(config: Any) -> DecoderSpec:
    attention, mlp = _llama_halves(config)
    return _decoder(config, _windowed(config, replace(attention, qk_norm=True), mlp))


def qwen2_5_vl(config: Any) -> DecoderSpec:
    spec, sections = qwen2(config), config.rope_parameters.get("mrope_section", (16, 24, 24))
    axes = [axis for axis, size in enumerate(sections) for _ in range(size)]
    return _with_mrope(spec, axes, interleaved=False)


def qwen3_vl(config: Any) -> DecoderSpec:
    """Time, height and width alternate, so that each axis gets high and low frequencies."""
    spec, sections = qwen3(config), config.rope_parameters.get("mrope_section", (24, 20, 20))
    axes = [i % 3 if i // 3 < sections[i % 3] else 0 for i in range(spec.rope_dim // 2)]
    return _with_mrope(spec, axes, interleaved=True)


def internlm2(config: Any) -> DecoderSpec:
    names = AttentionNames("attention", ("wqkv",), "wo")
    attention = replace(_attention(config, config.bias), names=names)
    mlp = replace(_mlp(config), names=MlpNames("feed_forward", ("w1", "w3"), "w2"))
    layer = LayerSpec(attention, mlp, NormNames("attention_norm", "ffn_norm"))
    spec = _decoder(config, [layer] * config.num_hidden_layers)
    return replace(spec, names=Names(head="output", embeddings="tok_embeddings"))


def cohere(config: Any) -> DecoderSpec:
    attention = _attention(config, config.attention_bias)
    attention = replace(attention, qk_norm=bool(config.use_qk_norm), qk_norm_per_head=True)
    layers = [LayerSpec(attention, _mlp(config), parallel=True)] * config.num_hidden_layers
    spec = _decoder(config, layers, NormSpec(config.layer_norm_eps, centred=True), interleaved=True)
    return replace(spec, logit_scale=config.logit_scale)


def gpt_bigcode(config: Any) -> DecoderSpec:
    _require(config, add_cross_attention=False)
    activations = {
        "gelu": Activation.GELU,
        "gelu_new": Activation.GELU_TANH,
        "gelu_pytorch_tanh": Activation.GELU_TANH,
    }
    if config.activation_function not in activations:
        raise CommandError(f"activation_function {config.activation_function!r} is not supported.")
    attention = AttentionSpec(
        heads=config.n_head,
        kv_heads=1 if config.multi_query else config.n_head,
        head_dim=config.n_embd // config.n_head,
        qkv_bias=True,
        out_bias=True,
        score_scale=None if config.scale_attn_weights else 1,
        names=AttentionNames("attn", ("c_attn",), "c_proj"),
    )
    mlp = MlpSpec(
        size=config.n_inner or 4 * config.n_embd,
        activation=activations[config.activation_function],
        bias=True,
        names=MlpNames("mlp", ("c_fc",), "c_proj"),
    )
    return DecoderSpec(
        vocab_size=config.vocab_size,
        hidden_size=config.n_embd,
        layers=[LayerSpec(attention, mlp, NormNames("ln_1", "ln_2"))] * config.n_layer,
        norm=NormSpec(config.layer_norm_epsilon, centred=True, bias=True),
        context_length=config.n_positions,
        context_is_fixed=True,
        rope=None,
        rope_dim=attention.head_dim,
        learned_positions=config.n_positions,
        tied_embeddings=config.tie_word_embeddings,
        names=Names(prefix="transformer.", embeddings="wte", layers="h", final_norm="ln_f"),
    )


_MIXTRAL_NAMES = MlpNames("block_sparse_moe", ("w1", "w3"), "w2")


def mixtral(config: Any) -> DecoderSpec:
    _require(config, norm_topk_prob=True, hidden_act="silu")
    moe = MoESpec(
        experts=config.num_local_experts,
        per_token=config.num_experts_per_tok,
        size=config.intermediate_size,
        renormalise=True,
        names=_MIXTRAL_NAMES,
    )
    return _decoder(config, _windowed(config, _attention(config), moe))


def qwen3_moe(config: Any) -> DecoderSpec:
    spec, step, dense = qwen3(config), config.decoder_sparse_step, config.mlp_only_layers
    moe = MoESpec(
        experts=config.num_experts,
        per_token=config.num_experts_per_tok,
        size=config.moe_intermediate_size,
        renormalise=config.norm_topk_prob,
    )
    layers = [
        layer if (index + 1) % step or index in dense else replace(layer, feed_forward=moe)
        for index, layer in enumerate(spec.layers)
    ]
    return replace(spec, layers=layers)


def grok(config: Any) -> DecoderSpec:
    """As xAI's code computes it. One conversion has xAI's weight names, and another Mixtral's."""
    # Other values of these are Grok-2's.
    _require(config, residual_moe=False, attn_temperature_len=-1, rope_type=None)
    cap = getattr(config, "max_attn_value", getattr(config, "attn_logit_softcapping", 30))
    attention = replace(
        _attention(config),
        score_scale=getattr(config, "attn_output_multiplier", None),
        score_cap=cap if cap > 0 else None,
    )
    embedding_scale, norm = config.embedding_multiplier_scale, NormSpec(config.rms_norm_eps)
    moe = MoESpec(
        experts=getattr(config, "num_experts", None) or config.num_local_experts,
        per_token=config.num_experts_per_tok,
        size=config.intermediate_size,
        renormalise=False,
        activation=Activation.GEGLU,
        names=_MIXTRAL_NAMES,
    )
    if hasattr(config, "num_experts"):  # xAI's names
        attention = replace(attention, names=AttentionNames("attn"))
        moe = replace(moe, names=MlpNames("moe_block", ("linear", "linear_v"), "linear_1"))
        norm = replace(norm, weight_name="scale")
    layer = LayerSpec(
        attention,
        moe,
        input_norms=NormNames("pre_attn_norm", "pre_moe_norm"),
        output_norms=NormNames("post_attn_norm", "post_moe_norm"),
    )
    spec = _decoder(config, [layer] * config.num_hidden_layers, norm)
    return replace(
        spec, embedding_scale=embedding_scale, logit_scale=config.output_multiplier_scale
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


def _decoder(
    config: Any,
    layers: Sequence[LayerSpec],
    norm: NormSpec | None = None,
    interleaved: bool = False,
) -> DecoderSpec:
    """A decoder with RoPE, from a config that has Llama's keys."""
    _require(config, rope_interleaved=interleaved)
    rope = Rope.from_parameters(config.rope_parameters, config.max_position_embeddings, interleaved)
    stated = 0 if rope.is_bounded else getattr(config, "model_max_length", None) or 0
    return DecoderSpec(
        vocab_size=config.vocab_size,
        hidden_size=config.hidden_size,
        layers=layers,
        norm=norm or NormSpec(config.rms_norm_eps),
        context_length=max(rope.context_length, stated),
        context_is_fixed=rope.is_bounded,
        rope=rope,
        rope_dim=_head_dim(config),
        tied_embeddings=getattr(config, "tie_word_embeddings", False),
    )


def _head_dim(config: Any) -> int:
    heads = config.num_attention_heads
    return int(getattr(config, "head_dim", None) or config.hidden_size // heads)


def _attention(config: Any, bias: bool = False) -> AttentionSpec:
    return AttentionSpec(
        heads=config.num_attention_heads,
        kv_heads=config.num_key_value_heads,
        head_dim=_head_dim(config),
        qkv_bias=bias,
        out_bias=bias,
    )


def _mlp(config: Any, bias: bool = False) -> MlpSpec:
    _require(config, hidden_act="silu")
    return MlpSpec(size=config.intermediate_size, bias=bias)


def _llama_halves(config: Any) -> tuple[AttentionSpec, MlpSpec]:
    mlp_bias = getattr(config, "mlp_bias", False)
    return _attention(config, config.attention_bias), _mlp(config, mlp_bias)


def _windowed(
    config: Any, attention: AttentionSpec, feed_forward: FeedForwardSpec
) -> list[LayerSpec]:
    """All the layers, with the config's sliding window on those that it names."""
    count = config.num_hidden_layers
    kinds = getattr(config, "layer_types", None) or ["sliding_attention"] * count
    if unknown := set(kinds) - {"full_attention", "sliding_attention"}:
        raise CommandError(f"layer_types {min(unknown)!r} is not supported.")
    windowed = replace(attention, window=getattr(config, "sliding_window", None))
    sliding = {index for index, kind in enumerate(kinds) if kind == "sliding_attention"}
    return [LayerSpec(windowed if i in sliding else attention, feed_forward) for i in range(count)]


def _with_mrope(spec: DecoderSpec, axes: list[int], interleaved: bool) -> DecoderSpec:
    if spec.rope is None or len(axes) != spec.rope_dim // 2 or max(axes) > 2:
        raise CommandError(
            "mrope_section must have at most three sizes, which add up to half of head_dim."
        )
    if spec.rope.parameters.get("mrope_interleaved") not in (interleaved, None):
        raise CommandError(f"mrope_interleaved {not interleaved} is not supported.")
    return replace(spec, rope=replace(spec.rope, mrope_axes=tuple(axes)))


def _require(config: Any, **supported: object) -> None:
    """Refuse each of these options unless it is absent or has the value given here."""
    for name, value in supported.items():
        if (found := getattr(config, name, None)) not in (value, None):
            raise CommandError(f"{name} {found!r} is not supported.")
