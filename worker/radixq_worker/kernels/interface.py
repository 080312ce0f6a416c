"""What the kernels take, and what each must compute."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import accumulate
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor

from radixq_worker.kernels.delta_net import DeltaInputs, DeltaState, DeltaWeights
from radixq_worker.kernels.fp8 import Fp8Matrix
from radixq_worker.kernels.lora import HeadRows, LoraBatch, LoraSite
from radixq_worker.kernels.packed import Packed

# OpenAI's value for minus infinity, which JSON cannot hold.
LOWEST_LOGPROB = -9999.0


class Norm(NamedTuple):
    """The parameters of an RMSNorm or, if `centred`, of a LayerNorm."""

    weight: Tensor  # of the input's type, or float32
    eps: float
    centred: bool = False
    bias: Tensor | None = None

    @property
    def is_rms(self) -> bool:
        return not self.centred and self.bias is None


class Branches(NamedTuple):
    """The sum of two outputs, each after a norm of its own."""

    outputs: tuple[Tensor, Tensor]
    norms: tuple[Norm, Norm]


class Activation(StrEnum):
    """A gated activation is applied to each row's first half, and multiplies its second half."""

    SWIGLU = "swiglu"
    GEGLU = "geglu"  # with the tanh approximation
    GELU = "gelu"
    GELU_TANH = "gelu_tanh"

    @property
    def is_gated(self) -> bool:
        return self in (Activation.SWIGLU, Activation.GEGLU)


class Rotation(NamedTuple):
    """It turns the first `rotary_dim` elements of each head, and leaves any others alone."""

    cos_sin: Tensor  # [tokens, rotary_dim] in float32: each token's cosines, then its sines
    interleaved: bool = False  # rotate adjacent pairs (GPT-J), not the two halves (NeoX)


class AttentionParams(NamedTuple):
    """How the products of queries and keys are scaled, masked and capped before the softmax."""

    scale: float
    window: int | None = None  # how many positions a token attends to, its own included
    cap: float | None = None  # scores become `cap * tanh(score / cap)`
    sinks: Tensor | None = None  # [heads] a further score in each softmax, whose value is zero
    bidirectional: bool = False  # tokens see ahead, as far as `ForwardBatch.last_visible`
    # The cache's values are latents and its keys are rotary keys. A whole key is the two joined, in
    # that order, so a query is as wide as both, and a result is as wide as a latent.
    latent: bool = False


class Routing(NamedTuple):
    """How a router's logits choose a token's experts, and weigh them. All of it is in float32."""

    experts: int
    per_token: int
    renormalise: bool  # the chosen experts' scores are scaled to add up to 1
    logit_scale: float = 1
    sigmoid: bool = False  # a score is its logit's sigmoid, and not the softmax of them all
    correction: Tensor | None = None  # [experts] added to sigmoid scores only to choose by them
    # Experts are chosen from the groups whose two best have the highest sum.
    groups: int = 1
    kept_groups: int = 1
    scale: float = 1  # multiplies the chosen experts' weights, as the next does
    expert_scales: Tensor | None = None  # [experts]
    shared: bool = False  # every token also goes to one more expert, after the others
    shared_gate: bool = False  # its weight is not 1, but the sigmoid of one more logit


class Routes(NamedTuple):
    experts: Tensor  # [tokens, chosen] int32, distinct within each row
    weights: Tensor  # [tokens, chosen] float32


class Clamp(NamedTuple):
    """gpt-oss's SwiGLU, `gate * sigmoid(alpha * gate) * (up + 1)`. First `gate` is clamped to
    `limit` from above, and `up` from both sides."""

    limit: float
    alpha: float


ExpertWeights = Tensor | Packed | Fp8Matrix


class Experts(NamedTuple):
    """An MoE layer's experts. In quantised weights, the first two dimensions are flattened."""

    total: int
    up: ExpertWeights  # [total, 2 * size, hidden]
    down: ExpertWeights  # [total, hidden, size]
    activation: Activation  # must be gated
    clamp: Clamp | None = None  # replaces the activation
    up_bias: Tensor | None = None  # [total, 2 * size]
    down_bias: Tensor | None = None  # [total, hidden]


class KVCache(NamedTuple):
    """One layer's keys and values, each `[slots, kv_heads, head_dim]`.

    They have the queries' type, or are FP8 with no scale. Attention widens FP8 as it reads it."""

    keys: Tensor
    values: Tensor


class SharedPrefixes(NamedTuple):
    """For cascade attention: groups of decodes with a common prefix, which is read only once."""

    lengths: Tensor  # [decodes] how many leading positions each token shares with its group
    groups: Tensor  # [groups, capacity] indices of tokens, padded at the end of each row with -1


@dataclass(frozen=True)
class ForwardBatch:
    """Where each token of a flat batch belongs. All tensors are int32.

    The tokens before `chunk_starts[0]` are decodes: one for each decoding sequence, and then any
    drafts of it, at consecutive positions. Prefill chunks follow, at
    `chunk_starts[i]:chunk_starts[i + 1]`. Chunks may be empty, and any tokens after them are
    padding, so that one CUDA graph can serve many batches.
    """

    positions: Tensor  # [tokens]
    slots: Tensor  # [tokens] where each token's key and value go
    rows: Tensor  # [tokens] each token's row in the slot table
    slot_table: Tensor  # [rows, context] the slot of each position of each running sequence
    max_decodes: int  # an upper bound, known to the host, on `chunk_starts[0]`
    chunk_starts: Tensor
    shared: SharedPrefixes | None = None
    mrope_positions: Tensor | None = None  # [3, tokens] in time, height and width
    # [tokens] how far each token sees in bidirectional attention, such as to the end of its image.
    # It always sees itself, and never past its chunk.
    last_visible: Tensor | None = None
    token_ids: Tensor | None = None  # [tokens] for a model whose layers have embeddings too
    # Kernels keep here what they derive from the fields above, so that later layers can reuse it.
    memo: dict[str, Any] = field(default_factory=dict)


class Spans(NamedTuple):
    """Consecutive runs of a flat batch: images, their windows, or an encoder's inputs."""

    lengths: list[int]
    starts: Tensor  # int32: where each begins, and where the last ends

    @classmethod
    def of(cls, lengths: list[int], device: torch.device) -> "Spans":
        starts = torch.tensor([0, *accumulate(lengths)], dtype=torch.int32, device="cpu")
        staged = starts.pin_memory() if device.type == "cuda" else starts
        return cls(lengths, staged.to(device, non_blocking=True))


class Kernels(Protocol):
    def normalise(self, x: Tensor, norm: Norm) -> Tensor:
        """Normalise each row."""

    def add_normalised(
        self,
        x: Tensor,
        update: Tensor | Branches,
        norm: Norm,
        *,
        scale: Tensor | None = None,
        next_norms: Sequence[Norm] = (),
    ) -> Sequence[Tensor]:
        """Set `x` to `(x + norm(update)) * scale`, and return it after each of up to three
        `next_norms`. All the norms are RMSNorms with one eps, and `scale` has one element."""

    def activate(self, x: Tensor, activation: Activation) -> Tensor: ...

    def pack_slots(self, pool: Tensor, slots: Tensor, packed: Tensor) -> None:
        """Copy these slots of a `[layers, slots, bytes]` pool into `packed`, which has a row of
        `layers * bytes` for each. There may be gaps between its rows."""

    def unpack_slots(self, pool: Tensor, slots: Tensor, packed: Tensor) -> None:
        """The reverse of `pack_slots`."""

    def gate_heads(self, x: Tensor, gates: Tensor) -> Tensor:
        """Scale `[tokens, heads, head_dim]` by the sigmoid of `gates`, in place, and return it.
        There may be gaps between the gates' heads."""

    def soft_cap(self, x: Tensor, cap: float) -> Tensor:
        """`cap * tanh(x / cap)`, in place."""

    def linear(
        self,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        *,
        norm: Norm | None = None,
        activation: Activation | None = None,
        add_to: Tensor | None = None,
    ) -> Tensor:
        """`x @ weight.T + bias`, with the operations that are worth fusing into it.

        `norm` is applied to `x` first, and `activation` to the product. With `add_to`, the
        result is added to that tensor in place, and that tensor is returned. The CPU's kernel
        also takes a weight in panels, which may have a narrower type than `x`.
        """

    def packed_linear(
        self,
        x: Tensor,
        weight: Packed,
        bias: Tensor | None = None,
        *,
        norm: Norm | None = None,
        activation: Activation | None = None,
        add_to: Tensor | None = None,
    ) -> Tensor:
        """As `linear`. Only the weights are quantised: `x` keeps its type."""

    def has_fp8(self) -> bool:
        """Whether the device has FP8 arithmetic, without which rounding inputs gains nothing."""

    def fp8_linear(
        self,
        x: Tensor,
        weight: Fp8Matrix,
        bias: Tensor | None = None,
        *,
        norm: Norm | None = None,
        activation: Activation | None = None,
        add_to: Tensor | None = None,
    ) -> Tensor:
        """As `linear`, with `x` rounded to FP8 after the norm, except where that is slower."""

    def add_lora(
        self,
        x: Tensor,
        out: Tensor,
        site: LoraSite,
        batch: LoraBatch,
        activation: Activation | None = None,
    ) -> Tensor:
        """Add each token's `x @ a.T @ b.T` to each projection's columns of `out`, in place, and
        return it. With an `activation`, return its result, and leave anything in `out`."""

    def add_lora_by_head(
        self, x: Tensor, out: Tensor, site: LoraSite, batch: LoraBatch, rows: HeadRows
    ) -> None:
        """The same for one projection whose rows are divided among heads, each of which has its
        own input. `x` and `out` are `[tokens, heads, width]`, with any strides but the last."""

    def route(self, logits: Tensor, routing: Routing) -> Routes:
        """Choose the experts with the highest scores, best first. A tie goes to the earlier one.
        Columns after the logits that `routing` needs are ignored."""

    def fused_moe(
        self,
        x: Tensor,
        routes: Routes,
        experts: Experts,
        *,
        norm: Norm | None = None,
        add_to: Tensor | None = None,
    ) -> Tensor:
        """Pass each row through its experts, and sum the weighted results. `norm` and `add_to`
        are as for `linear`."""

    def rope_and_store(
        self,
        qkv: Tensor,
        rotation: Rotation | None,
        cache: KVCache | None,
        batch: ForwardBatch,
        norms: tuple[Norm, ...] | None = None,
        keys_as_values: bool = False,
    ) -> Tensor:
        """Norm and rotate queries and keys, cache keys and values, and return the queries.

        `qkv` is `[tokens, heads + 2 * kv_heads, head_dim]`. With `keys_as_values` it ends after
        the keys, which serve as the values too, from before their norm and rotation. Without a
        `cache` it ends after the queries.

        `norms` are for queries, keys and values, as far as they go. They differ only in their
        weights, which are `[head_dim]` or have a row for each head, and they have no bias.
        """

    def store_latents(
        self,
        queries: Tensor,
        compressed: Tensor,
        norm: Norm,
        rotation: Rotation,
        cache: KVCache,
        batch: ForwardBatch,
    ) -> None:
        """What `rope_and_store` does, for latent attention.

        `compressed` is `[tokens, latent + rotary_dim]`. Its latents are normed and its rotary keys
        rotated, and both are cached. The last `rotary_dim` of each query are rotated in place.
        """

    def attention(
        self, queries: Tensor, cache: KVCache, batch: ForwardBatch, params: AttentionParams
    ) -> Tensor:
        """Causal attention of `[tokens, heads, head_dim]` over each token's own sequence."""

    def gated_delta_net(
        self, inputs: DeltaInputs, weights: DeltaWeights, state: DeltaState, batch: ForwardBatch
    ) -> Tensor:
        """A causal convolution, the gated delta rule and a gated norm, to `[tokens, width]`.

        A sequence starts from the state in the slot of the position before its first token, or
        from zeros at position 0. Each decode, and the last token of each chunk, then writes the
        state to its own slot. That may be the slot that the sequence started from, but not one
        that another sequence reads. A row's decodes must be consecutive and in order.
        """

    def patch_attention(self, qkv: Tensor, rotation: Rotation | None, spans: Spans) -> Tensor:
        """Attention within each span, from `[patches, 3, heads, head_dim]` to `[patches, width]`.
        Queries and keys are first rotated, in place."""

    def resample(self, lines: Tensor, taps: Tensor) -> Tensor:
        """From uint8 `[lines, old, channels]` to `[lines, new, channels]`, by `filter_taps`."""

    def apply_token_bitmask(self, logits: Tensor, masks: Tensor, rules: Tensor) -> Tensor:
        """A copy of the logits, with minus infinity for each token that its row's rule forbids.

        A rule is two int32s: an index into `masks`, and the only token that is allowed. Either
        may be -1 for none. A mask has a bit for each token, lowest bit first, in int32s.
        """

    def sample(self, logits: Tensor, options: Tensor, noise_keys: Tensor) -> Tensor:
        """Choose a token (int32) for each row of logits.

        Each row of `options` is temperature (0 for greedy), top_k (0 for off), top_p and min_p,
        which apply in that order. Tokens that tie at a cut-off are all kept. The choice is the
        kept token whose logit plus Gumbel noise is largest. The noise is a hash of the row's int64
        key and the token, so it has no state and depends on neither the batch nor the device.
        """

    def accept_drafts(
        self, sampled: Tensor, inputs: Tensor, rows: Tensor, outcomes: Tensor
    ) -> None:
        """A row's entries are consecutive, and the inputs of all but its first are drafts. Those
        are accepted for as long as each equals the token that was sampled before it.

        `outcomes` is `[2, rows]`. It gets the token that follows each row's accepted drafts, and
        their number. A row with no entry keeps its token, and gets a zero.
        """

    def shift_features(
        self, features: Tensor, ring: Tensor, rows: Tensor, positions: Tensor
    ) -> Tensor:
        """The features of the position before each token. A row's first token finds them in
        `ring`, at `[row, position % depth]`, where the row's last tokens then leave theirs."""

    def top_logprobs(
        self, logits: Tensor, tokens: Tensor, count: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The logprob of each row's token, then the ids and logprobs of its `count` likeliest.

        Logprobs are float32, and no lower than `LOWEST_LOGPROB`.
        """
