"""One layer of the decoder: attention, and then an MLP or a mixture of them."""

import torch
from torch import Tensor

from radixq_shared.errors import CommandError
from radixq_worker.kernels import (
    AttentionParams,
    Experts,
    ForwardBatch,
    KVCache,
    Norm,
    Packed,
    Rotation,
)
from radixq_worker.models.layers.factory import LayerFactory
from radixq_worker.models.spec import MoESpec


class Layer:
    def __init__(self, parts: LayerFactory, index: int) -> None:
        spec, names = parts.spec, parts.spec.names
        at = f"{names.prefix}{names.layers}.{index}."
        self._normalise = parts.kernels.normalise
        self._attention_norm = parts.norm(at + names.attention_norm)
        self._attention = Attention(parts, at, spec.windows.get(index))
        self._mlp_norm = None if spec.parallel else parts.norm(at + names.mlp_norm)
        self._mlp: Mlp | MoE
        if spec.moe and index not in spec.moe.dense_layers:
            self._mlp = MoE(parts, f"{at}{names.mlp}.", spec.moe)
        else:
            self._mlp = Mlp(parts, f"{at}{names.mlp}.")
        self._output_norms = [parts.norm(at + n) for n in names.output_norms if spec.output_norms]

    def __call__(
        self, x: Tensor, rotation: Rotation | None, cache: KVCache, batch: ForwardBatch
    ) -> None:
        """Add attention and the MLP to the residual stream `x`."""
        if self._output_norms:
            attended = self._attention(x, self._attention_norm, rotation, cache, batch)
            x += self._normalise(attended, self._output_norms[0])
            x += self._normalise(self._mlp(x, self._mlp_norm), self._output_norms[1])
        elif self._mlp_norm is None:
            normed = self._normalise(x, self._attention_norm)
            self._attention(normed, None, rotation, cache, batch, add_to=x)
            self._mlp(normed, None, add_to=x)
        else:
            self._attention(x, self._attention_norm, rotation, cache, batch, add_to=x)
            self._mlp(x, self._mlp_norm, add_to=x)


class Attention:
    def __init__(self, parts: LayerFactory, at: str, window: int | None) -> None:
        spec, names, dim = parts.spec, parts.spec.names, parts.spec.head_dim
        self._kernels = parts.kernels
        self._head_dim = dim
        if window and window >= spec.context_length:
            window = None
        self._params = AttentionParams(spec.score_scale or dim**-0.5, window, spec.score_cap)

        sizes = [spec.heads * dim, spec.kv_heads * dim, spec.kv_heads * dim]
        self._head_order = None
        if len(names.qkv) == 1:
            sizes = [sum(sizes)]
            if spec.kv_heads > 1:
                self._head_order = _ungrouped(spec.heads, spec.kv_heads).to(parts.like.device)
        outputs = {at + name: size for name, size in zip(names.qkv, sizes, strict=True)}
        self._qkv = parts.linear(spec.hidden_size, outputs, spec.qkv_bias)

        def norm(name: str, heads: int) -> Norm:
            return parts.norm(at + name, *((heads, dim) if spec.qk_norm_per_head else (dim,)))

        q, k = names.qk_norms
        self._qk_norms = (norm(q, spec.heads), norm(k, spec.kv_heads)) if spec.qk_norm else None
        self._out = parts.linear(
            spec.heads * dim, {at + names.out: spec.hidden_size}, spec.out_bias
        )

    def __call__(
        self,
        x: Tensor,
        norm: Norm | None,
        rotation: Rotation | None,
        cache: KVCache,
        batch: ForwardBatch,
        add_to: Tensor | None = None,
    ) -> Tensor:
        qkv = self._qkv(x, norm=norm).view(len(x), -1, self._head_dim)
        if self._head_order is not None:
            qkv = qkv.index_select(1, self._head_order)
        queries = self._kernels.rope_and_store(qkv, rotation, cache, batch, self._qk_norms)
        attended = self._kernels.attention(queries, cache, batch, self._params)
        return self._out(attended.flatten(1), add_to=add_to)


def _ungrouped(heads: int, kv_heads: int) -> Tensor:
    """Where a fused projection has its queries, then its keys, then its values.

    Its outputs are put in that order, not its weights, which may be packed."""
    groups = torch.arange(heads + 2 * kv_heads).view(kv_heads, -1)
    return torch.cat([groups[:, :-2].flatten(), groups[:, -2], groups[:, -1]])


class Mlp:
    def __init__(self, parts: LayerFactory, at: str) -> None:
        spec, names = parts.spec, parts.spec.names
        self._activation = spec.activation
        up = {at + name: spec.mlp_size for name in names.up}
        self._up = parts.linear(spec.hidden_size, up, spec.mlp_bias)
        self._down = parts.linear(spec.mlp_size, {at + names.down: spec.hidden_size}, spec.mlp_bias)

    def __call__(self, x: Tensor, norm: Norm | None, add_to: Tensor | None = None) -> Tensor:
        return self._down(self._up(x, norm=norm, activation=self._activation), add_to=add_to)


class MoE:
    def __init__(self, parts: LayerFactory, at: str, moe: MoESpec) -> None:
        spec, names, hidden = parts.spec, parts.spec.names, parts.spec.hidden_size
        if not 0 < moe.per_token <= moe.experts:
            raise CommandError("num_experts_per_tok must be between 1 and the number of experts.")
        self._kernels = parts.kernels
        self._router = parts.tensor(f"{at}gate.weight", moe.experts, hidden)

        def stack(inputs: int, outputs: int, *projections: str) -> Tensor | Packed:
            each = (f"{at}experts.{i}.{p}" for i in range(moe.experts) for p in projections)
            return parts.linear(inputs, dict.fromkeys(each, outputs)).as_experts(moe.experts)

        up, down = stack(hidden, moe.size, *names.up), stack(moe.size, hidden, names.down)
        self._experts = Experts(up, down, spec.activation, moe.per_token, moe.renormalise)

    def __call__(self, x: Tensor, norm: Norm | None, add_to: Tensor | None = None) -> Tensor:
        normed = x if norm is None else self._kernels.normalise(x, norm)
        router_logits = self._kernels.linear(normed, self._router)
        return self._kernels.fused_moe(normed, router_logits, self._experts, add_to=add_to)
