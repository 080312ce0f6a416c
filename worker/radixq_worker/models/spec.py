"""What distinguishes one decoder from another. `families.py` reads it from a config."""

from dataclasses import dataclass, field, replace
from typing import Self

from radixq_shared.errors import CommandError
from radixq_shared.jobs import Task
from radixq_worker.kernels import Activation
from radixq_worker.models.cache_spec import CacheSpec
from radixq_worker.models.layers.linear import Quantisation
from radixq_worker.models.layers.rope import Rope


@dataclass(frozen=True, kw_only=True)
class Names:
    """What a checkpoint calls each part. The defaults are Llama's."""

    head: str = "lm_head"
    prefix: str = "model."  # of all that follow
    embeddings: str = "embed_tokens"
    positions: str = "wpe"
    final_norm: str = "norm"
    norm_weight: str = "weight"
    layers: str = "layers"

    attention_norm: str = "input_layernorm"
    # One name if they are fused, with each KV head after the queries that it serves.
    qkv: tuple[str, ...] = ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj")
    qk_norms: tuple[str, str] = ("self_attn.q_norm", "self_attn.k_norm")
    out: str = "self_attn.o_proj"
    mlp_norm: str = "post_attention_layernorm"
    output_norms: tuple[str, str] = ("post_attn_norm", "post_moe_norm")
    mlp: str = "mlp"

    # Within the MLP, or within each of its experts.
    up: tuple[str, ...] = ("gate_proj", "up_proj")
    down: str = "down_proj"


@dataclass(frozen=True, kw_only=True)
class MoESpec:
    """Experts in place of the MLP."""

    experts: int
    per_token: int
    size: int
    renormalise: bool  # the chosen experts' shares add up to one
    dense_layers: frozenset[int] = frozenset()


@dataclass(frozen=True, kw_only=True)
class DecoderSpec:
    vocab_size: int
    hidden_size: int
    mlp_size: int
    layers: int
    heads: int
    kv_heads: int
    head_dim: int
    context_length: int
    context_is_fixed: bool = False  # no position beyond it can be computed
    names: Names = Names()
    quantisation: Quantisation | None = None

    embedding_scale: float = 1
    rope: Rope | None
    learned_positions: int = 0  # in its place

    norm_eps: float
    centred_norms: bool = False  # layer norms, not RMS norms
    norm_bias: bool = False
    parallel: bool = False  # attention and the MLP read the same normed input
    output_norms: bool = False  # what each of them adds is normed too

    qkv_bias: bool = False
    out_bias: bool = False
    qk_norm: bool = False
    qk_norm_per_head: bool = False
    score_scale: float | None = None  # by default, one over the root of `head_dim`
    score_cap: float | None = None
    windows: dict[int, int] = field(default_factory=dict)  # of the layers that have one

    activation: Activation = Activation.SWIGLU
    mlp_bias: bool = False
    moe: MoESpec | None = None

    task: Task = Task.GENERATE
    labels: int = 0  # a classifier's
    tied_embeddings: bool
    logit_scale: float = 1

    def with_context(self, length: int | None) -> Self:
        if length and self.context_is_fixed and length > self.context_length:
            raise CommandError(
                f"--context-length is {length:,}, but this model's positions end at "
                f"{self.context_length:,}."
            )
        return replace(self, context_length=length or self.context_length)

    @property
    def cache_specs(self) -> list[CacheSpec]:
        shapes = ((self.kv_heads, self.head_dim),) * 2
        windows = (self.windows.get(index) for index in range(self.layers))
        return [
            CacheSpec("sliding_window", shapes, window)
            if window and window < self.context_length
            else CacheSpec("full_attention", shapes)
            for window in windows
        ]

    @property
    def weights_per_token(self) -> int:
        """About how many of the layers' weights each token is multiplied by."""
        attention = 2 * (self.heads + self.kv_heads) * self.head_dim
        mlp = self.moe.per_token * self.moe.size if self.moe else self.mlp_size
        return self.layers * self.hidden_size * (attention + (len(self.names.up) + 1) * mlp)
