"""Executes a step's plan on one device, in a CUDA graph if there is one for it."""

from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from radixq_shared.deltas import Logprobs
from radixq_worker.engine.plan import Constraints, Copy, StepPlan, StepResult
from radixq_worker.engine.protocol import Capacity
from radixq_worker.engine.runner.adapter_bank import AdapterBank
from radixq_worker.engine.runner.cuda_graphs import CudaGraphs
from radixq_worker.engine.runner.draft_runner import DraftRunner
from radixq_worker.engine.runner.forward_pass import ForwardBuilder
from radixq_worker.engine.runner.head import Head
from radixq_worker.engine.runner.host_pool import HostPool
from radixq_worker.engine.runner.image_encoder import ImageEncoder
from radixq_worker.engine.runner.kv_pool import KVPool
from radixq_worker.engine.runner.logprobs import prompt_logprobs
from radixq_worker.engine.runner.pooler import Pooler
from radixq_worker.engine.runner.sampler import Sampler
from radixq_worker.engine.runner.token_head import TokenHead
from radixq_worker.engine.runner.transfer import Download
from radixq_worker.kernels import Kernels
from radixq_worker.models.drafters.interface import DraftModel
from radixq_worker.models.interface import Model


class _Pending(NamedTuple):
    result: Download[StepResult]
    scores: Download[list[Logprobs]] | None

    def is_ready(self) -> bool:
        return self.result.is_ready()

    def wait(self) -> StepResult:
        result = self.result.wait()
        return result._replace(prompt_logprobs=self.scores.wait()) if self.scores else result


class ModelRunner:
    def __init__(
        self,
        model: Model,
        images: ImageEncoder | None,
        kernels: Kernels,
        masks: Tensor,
        capacity: Capacity,
        drafter: DraftModel | None = None,
        adapters: AdapterBank | None = None,
    ) -> None:
        rows = capacity.max_running
        self.model = model
        self.images = images
        self.adapters = adapters
        if adapters:
            adapters.vacate()
        self.is_asynchronous = model.device.type == "cuda"
        self._kernels = kernels
        self._capacity = capacity
        self._pool = KVPool(model, capacity)
        self._host_pool: HostPool | None = None
        # For each row and the spare one: what `PENDING` stands for, and how many drafts the row
        # accepted in the last step that had any.
        self.outcomes = torch.zeros(2, rows + 1, dtype=torch.int32, device=model.device)
        last_tokens, self._accepted = self.outcomes
        self._graphs: CudaGraphs | None = None
        self._scores: Download[list[Logprobs]] | None = None  # from `forward` until `sample`
        self.head: Head
        self.drafter: DraftRunner | None = None
        if capacity.pooling:
            self.head = Pooler(capacity.pooling, model, rows)
        else:
            sampler = Sampler(kernels, masks, rows, model.vocab_size, model.device)
            self.head = TokenHead(model, kernels, sampler, self.outcomes)
            if drafter:
                self.drafter = DraftRunner(
                    drafter, model, kernels, self._pool, sampler, self.outcomes, capacity
                )
        forward, planes = (self.drafter or model).forward, images.tower.planes if images else 1
        self._builder = ForwardBuilder(
            model, forward, self._pool, last_tokens, planes, capacity.bidirectional_tokens > 0
        )

    @torch.inference_mode()
    def attach_host_memory(self, memory: Tensor) -> None:
        sizes = self._capacity.host_pool_sizes
        self._host_pool = HostPool(self._pool.tensors, sizes, memory, self._kernels)

    @torch.inference_mode()
    def capture_graphs(self) -> None:
        self._graphs = CudaGraphs(self._builder, self._capacity, self.adapters)

    @torch.inference_mode()
    def forward(self, plan: StepPlan) -> None:
        if self._host_pool and plan.copies:
            self._host_pool.prepare(plan.copies)
        for new in plan.new_rows:
            self._pool.admit(new)
            self.head.admit(new)
            if self.drafter:
                self.drafter.admit(new)
        adapters = self.adapters if self.adapters and self.adapters.prepare(plan) else None
        graphed = self._graphs.load(plan, adapters is not None) if self._graphs else None
        forward_pass = graphed or self._builder.eager(plan, adapters)
        embeds, token_ids, rows, shift, embed, run_layers = forward_pass
        if plan.max_shift:
            shift(self._accepted)
        if self.drafter and plan.num_drafts:
            self.drafter.draft(plan, token_ids)
        embed()
        if self.images:
            self.images.fill(embeds, plan.images)
        run_layers()
        count = len(plan.token_ids)
        hidden, rows, token_ids = embeds[0, :count], rows[:count], token_ids[:count]
        self._scores = None
        if plan.scored:
            self._scores = prompt_logprobs(self.model, self._kernels, hidden, plan.scored)
        self.head.forward(plan, hidden, rows, token_ids)

    @torch.inference_mode()
    def sample(self, constraints: Constraints | None) -> _Pending:
        pending = _Pending(self.head.finish(constraints), self._scores)
        if self._host_pool:
            self._host_pool.launch()
        return pending

    @torch.inference_mode()
    def copy(self, copies: tuple[Copy, ...]) -> None:
        assert self._host_pool
        self._host_pool.prepare(copies)
        self._host_pool.launch()

    def finished_copies(self, wait: bool = False) -> list[int]:
        assert self._host_pool
        if wait:
            self._host_pool.wait()
        return self._host_pool.finished()

    @torch.inference_mode()
    def load_adapter(self, folder: str, digest: str) -> None:
        assert self.adapters
        self.adapters.load(Path(folder), digest)

    def unload_adapter(self, digest: str) -> None:
        assert self.adapters
        self.adapters.unload(digest)

    def clear_caches(self) -> None:
        if self.images:
            self.images.cache.clear()
