"""What the scheduler and a runner say to each other. It is plain data, which can be pickled.

A row is a running sequence's place in the runner's tables.
"""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from radixq_shared.deltas import Logprobs
from radixq_shared.jobs import Sampling
from radixq_worker.engine.protocol import ImageSpan

Ints = NDArray[np.int32]

# In place of the token that the runner last sampled for a row, if the host has not read it yet.
PENDING = -1
# In place of a draft that the runner's draft model is to make.
DRAFTED = -2
# The most sequences that cascade attention reads one prefix for.
GROUP_CAPACITY = 64


def max_groups(num_decodes: int) -> int:
    return max(num_decodes // 8, 4)


class CachedPrefix(NamedTuple):
    """The slots of a prefix hit in one cache group, for the positions from `start` on."""

    start: int
    slots: Ints


class AdapterSlot(NamedTuple):
    """Where a LoRA adapter must be on the device. It replaces any other that is there."""

    slot: int  # from 1
    digest: str


class NewRow(NamedTuple):
    """A sequence that gets a row in this step."""

    row: int
    sequence_id: int
    token_ids: Ints  # its prompt, and any answer so far
    num_prompt_tokens: int
    prefixes: list[CachedPrefix]  # one for each cache group
    sampling: Sampling
    stop_token_ids: frozenset[int]
    seed: int
    choice: int
    adapter: AdapterSlot | None = None


class PrefixGroups(NamedTuple):
    """The host's side of the kernels' `SharedPrefixes`."""

    lengths: Ints
    groups: Ints


class ImageSlice(NamedTuple):
    """A chunk may begin or end inside an image, so a step may need only some of its features."""

    image: ImageSpan
    source: slice  # of the image's tokens
    target: slice  # of the step's tokens


class ScoredTokens(NamedTuple):
    """The prompt tokens whose logprobs are wanted."""

    indices: Ints  # of the step's tokens that predict them
    token_ids: Ints
    top_logprobs: list[int]


class Copy(NamedTuple):
    """Slots to copy between the device and the host tier. It begins after every earlier step, and
    runs beside its own and the later ones. Each list has an array for each cache group."""

    id: int
    is_load: bool  # from the host to the device
    device_slots: list[Ints]
    host_slots: list[Ints]


class StepPlan(NamedTuple):
    """One forward pass over a flat batch of tokens. The first `chunk_starts[0]` are decodes: one
    for each decoding row, followed by any drafts of that row. Then come the prefills' chunks,
    `chunk_starts[i]:chunk_starts[i + 1]`."""

    new_rows: list[NewRow]
    token_ids: Ints
    positions: Ints
    rows: Ints
    slots: Ints  # [cache groups, tokens]
    mrope_positions: Ints | None  # [3, tokens]
    chunk_starts: Ints
    sampled: Ints  # the indices of the tokens after which one is sampled
    shared_prefixes: PrefixGroups | None
    images: list[ImageSlice]
    scored: ScoredTokens | None
    forced: dict[int, list[int]]  # by row: new tokens that skipped the sampler, for its penalties
    num_drafts: int  # of the decodes. A token is sampled after each.
    copies: tuple[Copy, ...] = ()
    # The most drafts that a row had in the step before, if the host has not read that step. The
    # runner must then shift each row's positions by the drafts that it accepted there.
    max_shift: int = 0


class Constraints(NamedTuple):
    """What grammars add to a plan. They need the last step's tokens, so they come after it."""

    kept: Ints  # indices into `StepPlan.sampled`. The others have ended, or jumped forward.
    mask_rules: (
        Ints  # [kept, 2]: the index of the mask that applies, and the only token allowed; or -1
    )


class StepResult(NamedTuple):
    """What each sampled row gets, in the plan's order. With constraints, only the kept rows."""

    # Its accepted drafts and one token more, which is `NO_TOKEN` if the output is not finite.
    token_ids: list[list[int]]
    logprobs: dict[int, list[Logprobs]]  # by index into `token_ids`, for rows that ask
    vectors: NDArray[np.float32] | None = None  # from an engine that pools, which has no tokens
    prompt_logprobs: list[Logprobs] | None = None  # one for each of the plan's `scored`


class PendingResult(Protocol):
    def is_ready(self) -> bool: ...

    def wait(self) -> StepResult: ...


class Runner(Protocol):
    """Executes steps in order. Each is one `forward` and then one `sample`."""

    is_asynchronous: bool  # those calls return before the device has done their work

    def forward(self, plan: StepPlan) -> None: ...

    def sample(self, constraints: Constraints | None) -> PendingResult: ...

    def copy(self, copies: tuple[Copy, ...]) -> None:
        """Start copies when there is no step to list them in."""

    def finished_copies(self, wait: bool = False) -> list[int]:
        """The ids of those that have finished since the last call. With `wait`, of them all."""

    def load_adapter(self, folder: str, digest: str) -> None:
        """Raises `CommandError` if it cannot be served."""

    def unload_adapter(self, digest: str) -> None: ...

    def clear_caches(self) -> None: ...
