"""From logits to tokens, for a batch in which every sequence has its own options."""

import hashlib
from collections.abc import Sequence as Items

import numpy as np
import torch
from torch import Tensor

from radixq_shared.jobs import Sampling
from radixq_worker.engine.grammars.manager import GrammarManager
from radixq_worker.engine.runner.transfer import upload
from radixq_worker.engine.scheduling.scheduler import Chunk
from radixq_worker.engine.scheduling.sequence import Sequence
from radixq_worker.kernels import Kernels

# OpenAI's stand-in for minus infinity, which JSON cannot hold.
LOWEST_LOGPROB = -9999.0


class Sampler:
    """Keeps each running sequence's options and token counts under its row."""

    def __init__(
        self,
        kernels: Kernels,
        guides: GrammarManager,
        rows: int,
        vocab_size: int,
        device: torch.device,
    ) -> None:
        self._guides = guides
        self._kernels = kernels
        self._device = device
        self._options = np.zeros((rows, 4), np.float32)
        self._seeds = np.zeros(rows, np.uint64)
        self._penalties = np.zeros((rows, 3), np.float32)
        self._penalised = np.zeros(rows, bool)
        self._biased = np.zeros(rows, bool)
        # Options and noise keys for a batch that is all greedy, which then needs no uploads.
        self._greedy = (
            upload(self._options.copy(), device),
            upload(np.zeros(rows, np.int64), device),
        )
        # On the device, because the latest token is counted before the host knows it.
        self._generated = torch.empty(rows, vocab_size, dtype=torch.int32, device=device)
        self._in_prompt = torch.empty(rows, vocab_size, dtype=torch.bool, device=device)

    def admit(self, sequence: Sequence) -> None:
        row, sampling = sequence.row, sequence.request.sampling
        self._options[row] = _options(sampling)
        name = f"{sequence.request.seed}/{sequence.choice}".encode()
        self._seeds[row] = int.from_bytes(hashlib.blake2b(name, digest_size=8).digest())
        self._biased[row] = bool(sampling.logit_bias or sampling.min_tokens)
        penalties = (
            sampling.repetition_penalty,
            sampling.frequency_penalty,
            sampling.presence_penalty,
        )
        self._penalties[row] = penalties
        self._penalised[row] = penalties != (1, 0, 0)
        if self._penalised[row]:
            known = upload(sequence.token_ids[: sequence.num_known], self._device)
            prompt, answer = (
                known[: sequence.num_prompt_tokens],
                known[sequence.num_prompt_tokens :],
            )
            self._in_prompt[row].zero_().index_fill_(0, prompt.long(), True)
            self._generated[row].zero_().index_add_(0, answer, torch.ones_like(answer))

    def count(self, sequence: Sequence, token_ids: list[int]) -> None:
        """Let the penalties know of tokens that were not sampled."""
        if sequence.row >= 0 and self._penalised[sequence.row]:
            tokens = upload(np.array(token_ids, np.int32), self._device)
            self._generated[sequence.row].index_add_(0, tokens, torch.ones_like(tokens))

    def sample(self, logits: Tensor, chunks: Items[Chunk]) -> Tensor:
        """Choose each chunk's next token. `logits` is left as it is."""
        rows = np.array([chunk.sequence.row for chunk in chunks])
        penalised, biased = (
            np.flatnonzero(self._penalised[rows]),
            np.flatnonzero(self._biased[rows]),
        )
        if len(penalised) or len(biased):
            logits = logits.to(torch.float32, copy=True)
        if len(penalised):
            which, own_rows = upload(np.stack([penalised, rows[penalised]]), self._device)
            penalties = upload(self._penalties[rows[penalised]], self._device)
            logits[which] = self._penalise(logits[which], own_rows, penalties)
        if len(biased):
            self._add_biases(logits, {index: chunks[index] for index in biased.tolist()})

        if self._options[rows, 0].any():
            positions = np.array([chunk.end for chunk in chunks], np.uint64)
            options = upload(self._options[rows], self._device)
            noise_keys = upload(_noise_keys(self._seeds[rows], positions), self._device)
        else:
            options, noise_keys = (zeros[: len(rows)] for zeros in self._greedy)
        if any(chunk.sequence.request.grammar for chunk in chunks):
            logits = self.constrain(logits, [chunk.sequence for chunk in chunks])
        tokens = self._kernels.sample(logits, options, noise_keys)
        if len(penalised):
            self._generated[own_rows, tokens[which]] += 1
        return tokens

    def constrain(self, logits: Tensor, sequences: Items[Sequence]) -> Tensor:
        """A copy of the logits without the tokens that grammars rule out."""
        return self._kernels.apply_token_bitmask(
            logits, *self._guides.rules(sequences, self._device)
        )

    def _penalise(self, logits: Tensor, rows: Tensor, penalties: Tensor) -> Tensor:
        repetition, frequency, presence = penalties[:, :, None].unbind(1)
        counts = self._generated[rows]
        discouraged = torch.where(logits > 0, logits / repetition, logits * repetition)
        logits = discouraged.where(self._in_prompt[rows] | (counts > 0), logits)
        return logits - frequency * counts - presence * (counts > 0)

    def _add_biases(self, logits: Tensor, chunks: dict[int, Chunk]) -> None:
        places: list[int] = []
        amounts: list[float] = []
        for index, (sequence, _, end, _) in chunks.items():
            request = sequence.request
            bias = request.sampling.logit_bias
            if end - sequence.num_prompt_tokens < request.sampling.min_tokens:
                bias = bias | dict.fromkeys(request.stop_token_ids, -np.inf)
            places += (index * logits.shape[1] + token for token in bias)
            amounts += bias.values()
        logits.view(-1).index_add_(
            0,
            upload(np.array(places, np.int64), self._device),
            upload(np.array(amounts, np.float32), self._device),
        )


def logprobs(logits: Tensor, tokens: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """The chosen tokens' logprobs, then the top ones' ids and logprobs, before any option."""
    scores = logits.log_softmax(-1, dtype=torch.float32)
    scores = scores.nan_to_num_(LOWEST_LOGPROB).clamp_(min=LOWEST_LOGPROB)
    top = scores.topk(min(count, scores.shape[1]))
    return scores.gather(1, tokens[:, None].long())[:, 0], top.indices, top.values


def _options(sampling: Sampling) -> tuple[float, float, float, float]:
    greedy = sampling.temperature < 1e-5 or sampling.top_p <= 1e-6 or sampling.top_k == 1
    return 0 if greedy else sampling.temperature, sampling.top_k, sampling.top_p, sampling.min_p


def _noise_keys(seeds: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """SplitMix64: each sequence's seed gives a stream with one key for each position."""
    x = seeds + positions * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> 27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(x ^ (x >> 31)).view(np.int64)
