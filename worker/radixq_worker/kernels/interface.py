"""What the kernels take, and what each must compute."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from torch import Tensor


class Norm(NamedTuple):
    """An RMS norm's parameters."""

    weight: Tensor
    eps: float


class KVCache(NamedTuple):
    """One layer's keys and values, each `[slots, kv_heads, head_dim]`."""

    keys: Tensor
    values: Tensor


class SharedPrefixes(NamedTuple):
    """Which decoding tokens begin with the same slots, so that attention can read those once."""

    lengths: Tensor  # [decodes] how many leading positions each token shares with its group
    groups: Tensor  # [groups, capacity] indices of tokens, padded at the end of each row with -1


@dataclass(frozen=True)
class Batch:
    """Where each token of a flat batch belongs. All tensors are int32.

    The tokens before `chunk_starts[0]` are decodes: each continues a sequence of its own. Then
    come chunks of consecutive tokens, `chunk_starts[i]:chunk_starts[i + 1]`. So that a CUDA graph
    can serve many batches, chunks may be empty, and any tokens after them are padding.
    """

    positions: Tensor  # [tokens]
    slots: Tensor  # [tokens] where each token's key and value go
    rows: Tensor  # [tokens] each token's row in the slot table
    slot_table: Tensor  # [rows, context] the slot of each position of each running sequence
    max_decodes: int  # the host's bound on `chunk_starts[0]`
    chunk_starts: Tensor
    shared: SharedPrefixes | None = None
    # For what a kernel derives from the above in one layer and needs again in the next.
    memo: dict[str, Any] = field(default_factory=dict)


class Kernels(Protocol):
    def rms_norm(self, x: Tensor, norm: Norm) -> Tensor:
        """Normalise each row."""

    def silu_and_mul(self, x: Tensor) -> Tensor:
        """`silu(gate) * up`, where those are the halves of each row."""

    def linear(
        self,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        *,
        norm: Norm | None = None,
        gated: bool = False,
        add_to: Tensor | None = None,
    ) -> Tensor:
        """`x @ weight.T + bias`, with the neighbours that are worth fusing into it.

        `norm` is applied to `x` first, and `gated` applies `silu_and_mul` afterwards. With
        `add_to`, the result is added to that tensor in place, and it is returned.
        """

    def rope_and_store(
        self,
        qkv: Tensor,
        cos_sin: Tensor,
        cache: KVCache,
        batch: Batch,
        qk_norms: tuple[Norm, Norm] | None = None,
    ) -> Tensor:
        """Norm and rotate queries and keys, cache keys and values, and return the queries.

        `qkv` is `[tokens, heads + 2 * kv_heads, head_dim]`. Each row of `cos_sin` holds a
        position's cosines, then its sines, in float32.
        """

    def attention(self, queries: Tensor, cache: KVCache, batch: Batch) -> Tensor:
        """Causal attention of `[tokens, heads, head_dim]` over each token's own sequence."""

    def sample(self, logits: Tensor, options: Tensor, noise_keys: Tensor) -> Tensor:
        """Choose a token (int32) for each row of logits.

        Each row of `options` is temperature (0 for greedy), top_k (0 for off), top_p and min_p,
        which apply in that order. Tokens that tie at a cut-off are all kept. The choice is the
        survivor whose logit plus Gumbel noise is largest, and that noise is a hash of the row's
        int64 key and the token: no state, and nothing that depends on the batch or the device.
        """
