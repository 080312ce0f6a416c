"""The head of an engine that generates: logits, each row's new tokens, and logprobs."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from radixq_worker.engine.plan import Constraints, Ints, NewRow, StepPlan, StepResult
from radixq_worker.engine.protocol import NO_TOKEN
from radixq_worker.engine.runner.head import select_sampled
from radixq_worker.engine.runner.logprobs import read_logprobs
from radixq_worker.engine.runner.sampler import Sampler, Shifts
from radixq_worker.engine.runner.transfer import Download, upload
from radixq_worker.engine.runner.verification import DraftedBatch, accepted_runs
from radixq_worker.kernels import Kernels
from radixq_worker.models.interface import Model


class _Unsampled(NamedTuple):
    logits: Tensor
    device_rows: Tensor
    rows: Ints
    positions: Ints  # of the tokens to be sampled
    inputs: Tensor | None  # the tokens before those, if any of them are drafts
    max_shift: int


class TokenHead:
    _unsampled: _Unsampled  # from `forward` until `finish`

    def __init__(self, model: Model, kernels: Kernels, sampler: Sampler, outcomes: Tensor) -> None:
        self.sampler = sampler
        self._model = model
        self._kernels = kernels
        self._outcomes = outcomes
        self._last_tokens, self._accepted = outcomes
        self._top_counts = np.full(outcomes.shape[1], -1)  # by row; -1 if it wants no logprobs

    def warm_up(self) -> None:
        """Compile the kernels that only grammars and drafts need."""
        model, rows = self._model, len(self._top_counts) - 1
        for dtype in (model.dtype, torch.float32):  # penalties and biases leave the second
            logits = torch.zeros(rows, model.vocab_size, dtype=dtype, device=model.device)
            self.sampler.apply_masks(logits, np.full((rows, 2), -1, np.int32))
        zero = self._outcomes.new_zeros(1)
        self._kernels.accept_drafts(zero, zero, zero, self._outcomes.clone())

    def admit(self, new: NewRow) -> None:
        self.sampler.admit(new)
        count = new.sampling.top_logprobs
        self._top_counts[new.row] = -1 if count is None else count

    def forward(self, plan: StepPlan, hidden: Tensor, rows: Tensor, token_ids: Tensor) -> None:
        for row, forced in plan.forced.items():
            self.sampler.count(row, forced)
        inputs = select_sampled(plan, token_ids, rows)[0] if plan.num_drafts else None
        hidden, rows = select_sampled(plan, hidden, rows)
        logits = self._model.logits(hidden) if len(hidden) else hidden
        positions = plan.positions[plan.sampled] + 1
        own_rows = plan.rows[plan.sampled]
        self._unsampled = _Unsampled(logits, rows, own_rows, positions, inputs, plan.max_shift)

    def finish(self, constraints: Constraints | None) -> Download[StepResult]:
        logits, device_rows, rows, positions, inputs, max_shift = self._unsampled
        del self._unsampled
        if constraints and len(constraints.kept) < len(rows):
            kept = upload(constraints.kept, logits.device)
            logits, device_rows = logits.index_select(0, kept), device_rows.index_select(0, kept)
            rows, positions = rows[constraints.kept], positions[constraints.kept]
            inputs = None if inputs is None else inputs.index_select(0, kept)
        if not len(rows):
            self._accepted.zero_()
            return Download(partial(_result, []), device_rows)

        mask_rules = constraints.mask_rules if constraints else None
        drafted = None if inputs is None else DraftedBatch.of(inputs, rows)
        shifts = Shifts(self._accepted, device_rows, max_shift) if max_shift else None
        tokens = self.sampler.sample(logits, rows, positions, mask_rules, drafted, shifts)
        if drafted:
            self._kernels.accept_drafts(tokens, drafted.inputs, device_rows, self._outcomes)
        else:
            self._last_tokens[device_rows] = tokens
        counts = self._top_counts[rows].tolist()
        most = max(counts)
        logprobs = self._kernels.top_logprobs(logits, tokens, most) if most >= 0 else ()
        if logits.dtype == torch.float16:  # some models overflow it; amax finds NaN as well as inf
            tokens = tokens.masked_fill(~logits.amax(-1).isfinite(), NO_TOKEN)
        if drafted:
            read = partial(_verified_result, counts, drafted.depths)
            return Download(read, tokens, drafted.inputs, *logprobs)
        return Download(partial(_result, counts), tokens, *logprobs)


def _result(counts: list[int], tokens: Ints, *columns: NDArray[Any]) -> StepResult:
    read = read_logprobs(counts, *columns) if columns else []
    logprobs = {index: [each] for index, each in enumerate(read) if counts[index] >= 0}
    return StepResult(tokens[:, None].tolist(), logprobs)


def _verified_result(
    counts: list[int], depths: Ints, tokens: Ints, inputs: Ints, *columns: NDArray[Any]
) -> StepResult:
    runs = accepted_runs(tokens, inputs, depths)
    logprobs = {
        index: read_logprobs(counts[run], *(column[run] for column in columns))
        for index, run in enumerate(runs)
        if counts[run.start] >= 0
    }
    return StepResult([tokens[run].tolist() for run in runs], logprobs)
