"""One answer in the making."""

import hashlib

import numpy as np

from radixq_shared.jobs import FinishReason
from radixq_worker.engine.protocol import Request
from radixq_worker.engine.radix_cache import Keys, Node, Slots

# Stands for a token that the device has chosen and the host has not read yet.
PENDING = -1


class Sequence:
    """The scheduler's whole job is to bring `num_computed` up to `num_tokens`, which then grows.

    Both count work that is scheduled, not only work that is done: the device runs steps in order,
    so a later step can rely on an earlier one.
    """

    def __init__(self, request: Request, choice: int, prompt_keys: Keys) -> None:
        self.request = request
        self.id = request.first_id + choice
        self.choice = choice
        self.num_prompt_tokens = len(prompt_keys)
        self.max_length = self.num_prompt_tokens + request.max_tokens
        self.num_known = self.num_prompt_tokens  # tokens whose ids the host has
        self.num_tokens = self.num_prompt_tokens  # those, and the pending ones
        self.num_computed = 0  # tokens whose keys and values have slots
        self.cached_tokens: int | None = None  # the prefix found at first admission

        self.token_ids = np.empty(self.max_length, np.int32)
        self.token_ids[: self.num_known] = request.token_ids
        self.keys: Keys = np.empty(self.max_length, np.int64)
        self.keys[: self.num_known] = prompt_keys
        self.slots: Slots = np.empty(self.max_length, np.int32)

        # While it runs: its row in the device's tables, and the node where its own slots begin.
        self.row = -1
        self.node: Node | None = None

        for token_id in request.resumed.get(choice, ()):
            self.expect_token()
            self.append(token_id)

    def expect_token(self) -> None:
        self.token_ids[self.num_tokens] = PENDING
        self.num_tokens += 1

    def append(self, token_id: int) -> FinishReason | None:
        """Fill in the oldest pending token, and say whether it ends the sequence."""
        self.token_ids[self.num_known] = self.keys[self.num_known] = token_id
        self.num_known += 1
        if token_id in self.request.stop_token_ids:
            return "stop"
        return "length" if self.num_known == self.max_length else None


def cache_keys(request: Request) -> Keys:
    """What the cache compares: token ids, but negative hashes of its content within an image."""
    keys = np.array(request.token_ids, np.int64)
    for image in request.images:
        hashes = hashlib.shake_128(image.digest).digest(8 * (image.end - image.start))
        keys[image.start : image.end] = np.frombuffer(hashes, np.int64) | np.iinfo(np.int64).min
    return keys
