"""The one decoder. It sees a flat batch of tokens, and knows nothing of sequences or sampling."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from radixq_worker.kernels import Batch, Kernels, KVCache, Norm
from radixq_worker.models.spec import DecoderSpec

NamedWeights = Iterator[tuple[str, Tensor]]


class Linear:
    """The seam that every projection goes through. Those with one input are stacked into one."""

    def __init__(
        self, kernels: Kernels, like: Tensor, inputs: int, outputs: dict[str, int], bias: bool
    ) -> None:
        self._kernels = kernels
        self._outputs = outputs
        self.weight = like.new_empty(sum(outputs.values()), inputs)
        self.bias = like.new_empty(len(self.weight)) if bias else None

    def __call__(
        self,
        x: Tensor,
        *,
        norm: Norm | None = None,
        gated: bool = False,
        add_to: Tensor | None = None,
    ) -> Tensor:
        return self._kernels.linear(
            x, self.weight, self.bias, norm=norm, gated=gated, add_to=add_to
        )

    def named_weights(self) -> NamedWeights:
        for kind, stacked in (("weight", self.weight), ("bias", self.bias)):
            if stacked is not None:
                parts = stacked.split(list(self._outputs.values()))
                yield from zip((f"{name}.{kind}" for name in self._outputs), parts, strict=True)


class Layer:
    def __init__(self, spec: DecoderSpec, kernels: Kernels, like: Tensor) -> None:
        def norm(width: int) -> Norm:
            return Norm(like.new_empty(width), spec.norm_eps)

        hidden, mlp = spec.hidden_size, spec.mlp_size
        q, kv = spec.heads * spec.head_dim, spec.kv_heads * spec.head_dim
        qkv = {"self_attn.q_proj": q, "self_attn.k_proj": kv, "self_attn.v_proj": kv}
        gate_up = {"mlp.gate_proj": mlp, "mlp.up_proj": mlp}
        self._kernels = kernels
        self._head_dim = spec.head_dim
        self.attention_norm = norm(hidden)
        self.qkv = Linear(kernels, like, hidden, qkv, spec.attention_bias)
        self.qk_norms = (norm(spec.head_dim), norm(spec.head_dim)) if spec.qk_norm else None
        self.out = Linear(kernels, like, q, {"self_attn.o_proj": hidden}, spec.attention_bias)
        self.mlp_norm = norm(hidden)
        self.gate_up = Linear(kernels, like, hidden, gate_up, spec.mlp_bias)
        self.down = Linear(kernels, like, mlp, {"mlp.down_proj": hidden}, spec.mlp_bias)

    def __call__(self, x: Tensor, cos_sin: Tensor, cache: KVCache, batch: Batch) -> None:
        """Add attention, and then the MLP, to the residual stream `x`."""
        qkv = self.qkv(x, norm=self.attention_norm).view(len(x), -1, self._head_dim)
        queries = self._kernels.rope_and_store(qkv, cos_sin, cache, batch, self.qk_norms)
        self.out(self._kernels.attention(queries, cache, batch).flatten(1), add_to=x)
        self.down(self.gate_up(x, norm=self.mlp_norm, gated=True), add_to=x)

    def named_weights(self) -> NamedWeights:
        yield "input_layernorm.weight", self.attention_norm.weight
        yield "post_attention_layernorm.weight", self.mlp_norm.weight
        if self.qk_norms:
            yield "self_attn.q_norm.weight", self.qk_norms[0].weight
            yield "self_attn.k_norm.weight", self.qk_norms[1].weight
        for linear in (self.qkv, self.out, self.gate_up, self.down):
            yield from linear.named_weights()


class Decoder:
    def __init__(self, spec: DecoderSpec, kernels: Kernels, like: Tensor) -> None:
        """Allocate, but do not fill, weights with the device and dtype of `like`."""
        self.spec = spec
        self.layers = [Layer(spec, kernels, like) for _ in range(spec.layers)]
        self.norm = Norm(like.new_empty(spec.hidden_size), spec.norm_eps)
        self.head = Linear(kernels, like, spec.hidden_size, {"lm_head": spec.vocab_size}, False)
        tied = self.head.weight
        self.embeddings = tied if spec.tied_embeddings else torch.empty_like(tied)
        self.cos_sin = spec.rope.table(spec.head_dim, spec.context_length, like.device)

    def embed(self, token_ids: Tensor, out: Tensor) -> None:
        torch.index_select(self.embeddings, 0, token_ids, out=out)

    def __call__(self, caches: Sequence[KVCache], x: Tensor, batch: Batch) -> None:
        """Turn embeddings into final hidden states, in place."""
        for layer, cache in zip(self.layers, caches, strict=True):
            layer(x, self.cos_sin, cache, batch)

    def logits(self, hidden: Tensor) -> Tensor:
        return self.head(hidden, norm=self.norm)

    def named_weights(self, prefix: str) -> NamedWeights:
        """Each weight under its name in a checkpoint, where `prefix` leads to the decoder."""
        yield f"{prefix}embed_tokens.weight", self.embeddings
        yield f"{prefix}norm.weight", self.norm.weight
        for index, layer in enumerate(self.layers):
            for name, weight in layer.named_weights():
                yield f"{prefix}layers.{index}.{name}", weight
        if not self.spec.tied_embeddings:
            yield from self.head.named_weights()
