"""One choice of one request, while the engine generates it."""

import hashlib
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from radixq_shared.deltas import Logprobs
from radixq_shared.jobs import FinishReason
from radixq_worker.engine.kv_cache.manager import Allocation
from radixq_worker.engine.plan import PENDING, AdapterSlot
from radixq_worker.engine.protocol import Request
from radixq_worker.engine.scheduling.mrope import MRopePositions


class Flow(NamedTuple):
    """Prompts that are computed in order. Flows take turns, so short prompts pass long ones."""

    tenant: str
    background: bool
    is_long: bool


class Sequence:
    """The scheduler's job is to bring `kv.num_computed` up to `num_tokens`, which then grows.

    Both count work that is scheduled, not only work that is done: the device runs steps in order,
    so a later step can rely on an earlier one.
    """

    flow: Flow  # once the scheduler has it
    kv: Allocation  # only while it runs

    def __init__(self, request: Request, choice: int, prompt_keys: NDArray[np.int64]) -> None:
        self.request = request
        self.id = request.first_id + choice
        self.choice = choice
        self.tenant = request.tenant
        # Only sequences of one namespace share cached prefixes.
        self.namespace = f"{self.tenant}\0{request.adapter}" if request.adapter else self.tenant
        self.adapter_slot: AdapterSlot | None = None  # while it runs
        self.row = -1  # unless it runs
        self.protected_until = 0  # the position before which no other tenant takes its slots
        self.num_prompt_tokens = len(prompt_keys)
        # With max_tokens=0 we still sample one token, and discard it.
        self.max_length = self.num_prompt_tokens + max(request.max_tokens, 1)
        self.num_known = self.num_prompt_tokens  # tokens whose ids the host has
        self.num_tokens = self.num_prompt_tokens  # those, and the pending ones
        self.cached_tokens: int | None = None  # the prefix hit at its first admission
        self.forced: list[int] = []  # jump-forward tokens that the runner has not heard of
        self.prompt_logprobs: list[Logprobs] = []
        # The first position of the prompt whose logprob is wanted and not yet scheduled.
        scores_from = None if request.resumed.get(choice) else request.scores_from
        self.next_scored = scores_from or self.num_prompt_tokens

        self.token_ids = np.empty(self.max_length, np.int32)
        # Without images the keys are the ids, and an array copies far faster than a list.
        self.token_ids[: self.num_known] = request.token_ids if request.images else prompt_keys
        self.keys = np.empty(self.max_length, np.int64)
        self.keys[: self.num_known] = prompt_keys
        for token_id in request.resumed.get(choice, ()):
            self.append(token_id)

    @cached_property
    def mrope_positions(self) -> MRopePositions:
        return MRopePositions(self.request.images)

    @property
    def gap(self) -> int:
        return self.num_tokens - self.kv.num_computed

    @property
    def is_answering(self) -> bool:
        return self.num_tokens > self.num_prompt_tokens

    @property
    def is_protected(self) -> bool:
        return self.kv.num_computed < self.protected_until

    @property
    def has_images_ahead(self) -> bool:
        images, start = self.request.images, self.kv.num_computed if self.row >= 0 else 0
        return bool(images) and images[-1].start >= start

    @property
    def num_reusable(self) -> int:
        """How much the cache may supply: no position whose logits are needed."""
        is_scoring = self.next_scored < self.num_prompt_tokens
        return (self.next_scored if is_scoring else self.num_tokens) - 1

    def expect_token(self) -> None:
        self.token_ids[self.num_tokens] = PENDING
        self.num_tokens += 1

    def expect_drafts(self, accepted: int) -> None:
        """So many drafts are about to be appended, before the last token that is pending."""
        for _ in range(accepted):
            self.expect_token()

    def append(self, token_id: int) -> FinishReason | None:
        """Add a token, in place of a pending one if any, and say whether it ends the sequence."""
        self.token_ids[self.num_known] = self.keys[self.num_known] = token_id
        self.num_known += 1
        if self.num_tokens < self.num_known:
            self.num_tokens = self.num_known
        if token_id in self.request.stop_token_ids:
            return "stop"
        return "length" if self.num_known == self.max_length else None


def cache_keys(request: Request) -> NDArray[np.int64]:
    """What the radix tree compares: token ids, and within an image negative hashes of it."""
    keys = np.array(request.token_ids, np.int64)
    for image in request.images:
        hashes = hashlib.shake_128(image.digest).digest(8 * (image.end - image.start))
        keys[image.start : image.end] = np.frombuffer(hashes, np.int64) | np.iinfo(np.int64).min
    return keys
