"""The one decoder. It sees a flat batch of tokens, and knows nothing of sequences or sampling."""

from collections.abc import Sequence

import torch
from torch import Tensor

from radixq_shared.jobs import Task
from radixq_worker.kernels import Kernels, KVCache
from radixq_worker.models.cache_spec import CacheSpec
from radixq_worker.models.interface import LayerCache
from radixq_worker.models.layers.block import Layer
from radixq_worker.models.layers.factory import LayerFactory
from radixq_worker.models.layers.rope import RotaryTable
from radixq_worker.models.spec import DecoderSpec


class Decoder:
    def __init__(self, spec: DecoderSpec, kernels: Kernels, like: Tensor) -> None:
        """Allocate, but do not fill, weights with the device and dtype of `like`."""
        parts, names, hidden = LayerFactory(spec, kernels, like), spec.names, spec.hidden_size
        self.spec = spec
        self.device, self.dtype = like.device, like.dtype
        self.vocab_size, self.hidden_size = spec.vocab_size, hidden
        self.uses_mrope = spec.rope is not None and spec.rope.axes > 1
        self.supports_cuda_graphs = True
        self.cache_specs: Sequence[CacheSpec] = spec.cache_specs
        self.weights = parts.weights
        self._kernels = kernels
        self.embeddings = parts.tensor(
            f"{names.prefix}{names.embeddings}.weight", spec.vocab_size, hidden
        )
        self._rotary, self._positions = None, None
        if spec.rope:
            self._rotary = RotaryTable(spec.rope, spec.head_dim, spec.context_length, like.device)
        else:
            name = f"{names.prefix}{names.positions}.weight"
            self._positions = parts.tensor(name, spec.learned_positions, hidden)
        self._norm = parts.norm(names.prefix + names.final_norm)
        self._layers = [Layer(parts, index) for index in range(spec.layers)]
        self._head = self.embeddings
        if spec.task == Task.CLASSIFY:
            self._head = parts.tensor("score.weight", spec.labels, hidden)
        elif spec.task == Task.GENERATE and not spec.tied_embeddings:
            self._head = parts.tensor(f"{names.head}.weight", spec.vocab_size, hidden)

    def embed(self, token_ids: Tensor, out: Tensor) -> None:
        torch.index_select(self.embeddings, 0, token_ids, out=out)
        if self.spec.embedding_scale != 1:
            out *= self.spec.embedding_scale

    def forward(
        self, x: Tensor, caches: Sequence[LayerCache], deepstack_embeds: Sequence[Tensor] = ()
    ) -> None:
        batch = caches[0].batch
        rotation = self._rotary(batch) if self._rotary else None
        if self._positions is not None:
            x += self._positions.index_select(0, batch.positions)
        for index, (layer, cache) in enumerate(zip(self._layers, caches, strict=True)):
            layer(x, rotation, KVCache(*cache.tensors), cache.batch)
            if index < len(deepstack_embeds):
                x += deepstack_embeds[index]

    def normed(self, hidden: Tensor) -> Tensor:
        return self._kernels.normalise(hidden, self._norm)

    def logits(self, hidden: Tensor) -> Tensor:
        """For each token of the vocabulary, or each of a classifier's labels."""
        logits = self._kernels.linear(hidden, self._head, norm=self._norm)
        return logits if self.spec.logit_scale == 1 else logits.mul_(self.spec.logit_scale)
