"""From logits to tokens, for a batch in which every row has its own options."""

import hashlib
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from radixq_shared.jobs import Sampling
from radixq_worker.engine.plan import Ints, NewRow
from radixq_worker.engine.runner.transfer import upload
from radixq_worker.engine.runner.verification import DraftedBatch
from radixq_worker.kernels import Kernels

# The masks in use go to the device with those between them, unless that is so many times as much.
MAX_MASK_SPREAD = 8


class _Bias(NamedTuple):
    logit_bias: dict[int, float]
    stop_token_ids: frozenset[int]
    first_stop: int  # the first position at which `min_tokens` allows a stop token


class Shifts(NamedTuple):
    """How far a batch's positions are beyond those that the host has: see `StepPlan.max_shift`."""

    by_row: Tensor
    rows: Tensor  # the batch's
    most: int


class Sampler:
    """Keeps each row's options and token counts. `masks` is the memory that maskers write."""

    def __init__(
        self, kernels: Kernels, masks: Tensor, rows: int, vocab_size: int, device: torch.device
    ) -> None:
        self._kernels = kernels
        self._masks = masks
        self._device = device
        self._options = np.zeros((rows, 4), np.float32)
        self._seeds = np.zeros(rows, np.uint64)
        self._penalties = np.zeros((rows, 3), np.float32)
        self._penalised = np.zeros(rows, bool)
        self._biased = np.zeros(rows, bool)
        self._biases: dict[int, _Bias] = {}
        # Options and noise keys for a batch that is all greedy, which then needs no uploads.
        self._greedy = (
            upload(self._options.copy(), device),
            upload(np.zeros(rows, np.int64), device),
        )
        # On the device, because the latest token is counted before the host knows it.
        self._generated = torch.empty(rows, vocab_size, dtype=torch.int32, device=device)
        self._in_prompt = torch.empty(rows, vocab_size, dtype=torch.bool, device=device)

    def admit(self, new: NewRow) -> None:
        row, sampling = new.row, new.sampling
        self._options[row] = _options(sampling)
        name = f"{new.seed}/{new.choice}".encode()
        self._seeds[row] = int.from_bytes(hashlib.blake2b(name, digest_size=8).digest())
        self._biased[row] = bool(sampling.logit_bias or sampling.min_tokens)
        first_stop = new.num_prompt_tokens + sampling.min_tokens
        self._biases[row] = _Bias(sampling.logit_bias, new.stop_token_ids, first_stop)
        penalties = (
            sampling.repetition_penalty,
            sampling.frequency_penalty,
            sampling.presence_penalty,
        )
        self._penalties[row] = penalties
        self._penalised[row] = penalties != (1, 0, 0)
        if self._penalised[row]:
            known = upload(new.token_ids, self._device)
            prompt, answer = known[: new.num_prompt_tokens], known[new.num_prompt_tokens :]
            self._in_prompt[row].zero_().index_fill_(0, prompt.long(), True)
            self._generated[row].zero_().index_add_(0, answer, torch.ones_like(answer))

    def count(self, row: int, token_ids: list[int]) -> None:
        """Apply the row's penalties to tokens that it did not sample."""
        if self._penalised[row]:
            tokens = upload(np.array(token_ids, np.int32), self._device)
            self._generated[row].index_add_(0, tokens, torch.ones_like(tokens))

    def sample(
        self,
        logits: Tensor,
        rows: Ints,
        positions: Ints,
        mask_rules: Ints | None,
        drafted: DraftedBatch | None = None,
        shifts: Shifts | None = None,
    ) -> Tensor:
        """Choose each row's token at its position. `logits` is left as it is."""
        penalised = np.flatnonzero(self._penalised[rows]).astype(np.int32)
        biased = np.flatnonzero(self._biased[rows])
        if len(penalised) or len(biased):
            logits = logits.to(torch.float32, copy=True)
        if len(penalised):
            which, own_rows = upload(np.stack([penalised, rows[penalised]]), self._device)
            penalties = upload(self._penalties[rows[penalised]], self._device)
            counts = self._generated[own_rows]
            if drafted:  # an entry's penalties count the drafts before it
                followers, drafts = upload(drafted.drafts_before(penalised), self._device)
                guesses = drafted.inputs[drafts]
                _add_at(counts, followers, guesses, torch.ones_like(guesses))
            logits[which] = _penalise(logits[which], counts, self._in_prompt[own_rows], penalties)
        if len(biased):
            self._add_biases(logits, biased.tolist(), rows.tolist(), positions.tolist())
        if mask_rules is not None:
            logits = self.apply_masks(logits, mask_rules)

        tokens = self._kernels.sample(logits, *self.noise(rows, positions, shifts))
        if len(penalised) and drafted:  # only a token whose drafts were all accepted is kept
            is_wrong = (guesses != tokens[drafts - 1]).int()
            mistakes = torch.zeros_like(which).index_add_(0, followers, is_wrong)
            _add_at(self._generated, own_rows, tokens[which], (mistakes == 0).int())
        elif len(penalised):
            self._generated[own_rows, tokens[which]] += 1
        return tokens

    def noise(self, rows: Ints, positions: Ints, shifts: Shifts | None) -> tuple[Tensor, Tensor]:
        """The options and noise keys that `Kernels.sample` takes."""
        if not self._options[rows, 0].any() and len(rows) <= len(self._options):
            return self._greedy[0][: len(rows)], self._greedy[1][: len(rows)]
        # Only the device knows the shifts, so it gets a key for every position that may be meant.
        possible = positions[:, None] + np.arange(shifts.most + 1 if shifts else 1)
        keys = upload(
            _noise_keys(self._seeds[rows, None], possible.astype(np.uint64)), self._device
        )
        if shifts:
            keys = keys.gather(1, shifts.by_row.index_select(0, shifts.rows)[:, None])
        return upload(self._options[rows], self._device), keys[:, 0]

    def apply_masks(self, logits: Tensor, rules: Ints) -> Tensor:
        """A copy of the logits without the tokens that grammars rule out."""
        used = rules[rules[:, 0] >= 0, 0].tolist() or [0]
        first, last = min(used), max(used)
        if last - first < MAX_MASK_SPREAD * len(used):
            masks = self._masks[first : last + 1].to(self._device, non_blocking=True)
            indices = np.maximum(rules[:, 0] - first, -1)
        else:
            masks = upload(self._masks.numpy()[used], self._device)
            indices = np.where(rules[:, 0] >= 0, (rules[:, 0] >= 0).cumsum(dtype=np.int32) - 1, -1)
        own_rules = upload(np.column_stack([indices, rules[:, 1]]), self._device)
        return self._kernels.apply_token_bitmask(logits, masks, own_rules)

    def _add_biases(
        self, logits: Tensor, indices: list[int], rows: list[int], positions: list[int]
    ) -> None:
        places: list[int] = []
        amounts: list[float] = []
        for index in indices:
            bias, stop_token_ids, first_stop = self._biases[rows[index]]
            if positions[index] < first_stop:
                bias = bias | dict.fromkeys(stop_token_ids, -np.inf)
            places += (index * logits.shape[1] + token for token in bias)
            amounts += bias.values()
        logits.view(-1).index_add_(
            0,
            upload(np.array(places, np.int64), self._device),
            upload(np.array(amounts, np.float32), self._device),
        )


def _penalise(logits: Tensor, counts: Tensor, in_prompt: Tensor, penalties: Tensor) -> Tensor:
    repetition, frequency, presence = penalties[:, :, None].unbind(1)
    discouraged = torch.where(logits > 0, logits / repetition, logits * repetition)
    logits = discouraged.where(in_prompt | (counts > 0), logits)
    return logits - frequency * counts - presence * (counts > 0)


def _add_at(counts: Tensor, rows: Tensor, tokens: Tensor, amounts: Tensor) -> None:
    """Unlike `counts[rows, tokens] += amounts`, it adds twice to a place that is named twice."""
    counts.view(-1).index_add_(0, rows.long() * counts.shape[1] + tokens, amounts)


def _options(sampling: Sampling) -> tuple[float, float, float, float]:
    greedy = sampling.temperature < 1e-5 or sampling.top_p <= 1e-6 or sampling.top_k == 1
    return 0 if greedy else sampling.temperature, sampling.top_k, sampling.top_p, sampling.min_p


def _noise_keys(seeds: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """SplitMix64: each sequence's seed gives a stream with one key for each position."""
    x = seeds + positions * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> 27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(x ^ (x >> 31)).view(np.int64)
