"""Turns the scheduler's chunks into a `StepPlan`, and remembers whom its results are for."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from radixq_shared.jobs import DraftCounts
from radixq_worker.engine.kv_cache.manager import KVCacheManager
from radixq_worker.engine.plan import (
    DRAFTED,
    CachedPrefix,
    ImageSlice,
    Ints,
    NewRow,
    ScoredTokens,
    StepPlan,
)
from radixq_worker.engine.scheduling.sequence import Sequence


class Drafts(NamedTuple):
    token_ids: list[int]
    is_predicted: bool = False  # they come from the request's prediction

    @property
    def needs_model(self) -> bool:
        return self.token_ids[0] == DRAFTED

    def counts(self, accepted: int) -> list[DraftCounts | None]:
        """`Token.drafts` for each token of a step that accepted so many."""
        rejected, share = len(self.token_ids) - accepted, int(self.is_predicted)
        last = DraftCounts(rejected, 0, share * rejected) if rejected else None
        return [*[DraftCounts(1, 1, share, share)] * accepted, last]


@dataclass(slots=True)
class Chunk:
    """Positions `start:end` of a sequence. If they reach its last token, the step samples."""

    sequence: Sequence
    start: int
    end: int
    samples: bool
    scored: range | None = None  # the prompt positions that the chunk is the first to predict
    drafts: Drafts | None = None  # guesses at the positions from `end` on, which the step verifies

    @property
    def num_drafts(self) -> int:
        return len(self.drafts.token_ids) if self.drafts else 0


class Step(NamedTuple):
    plan: StepPlan
    sampled: list[Chunk]  # in the order of `plan.sampled`, which also has their drafts
    scored: list[Sequence]  # the owner of each of `plan.scored`
    drafted: list[Chunk]  # those that have drafts

    def following(self, unread: "Step") -> "Step":
        """This step, to be launched before the host knows which of the other's drafts are right."""
        if not unread.drafted:
            return self
        max_shift = max(chunk.num_drafts for chunk in unread.drafted)
        return self._replace(plan=self.plan._replace(max_shift=max_shift))


def build_step(
    chunks: list[Chunk], admitted: list[Chunk], cache: KVCacheManager, uses_mrope: bool
) -> Step:
    """`admitted` are the first chunks of the sequences that got a row in this step."""
    decodes: list[Chunk] = []
    prefills: list[Chunk] = []
    for chunk in chunks:
        is_decode = chunk.end - chunk.start == 1 and chunk.end >= chunk.sequence.num_prompt_tokens
        (decodes if is_decode else prefills).append(chunk)
    sampled, num_rows = [chunk for chunk in decodes + prefills if chunk.samples], len(decodes)
    columns = _decode_columns(decodes, len(cache.groups))
    if drafted := [chunk for chunk in decodes if chunk.drafts]:
        columns = _with_draft_columns(columns, decodes)
        decodes = [each for chunk in decodes for each in _with_drafts(chunk)]
    if prefills:
        columns = np.hstack([columns, *map(_prefill_columns, prefills)])
    chunks, starts = decodes + prefills, [len(decodes)]
    for chunk in prefills:
        starts.append(starts[-1] + chunk.end - chunk.start)
    offsets = [*range(len(decodes)), *starts]  # where each chunk begins, and where the last ends

    scored, owners = _scored_tokens(prefills, starts)
    plan = StepPlan(
        new_rows=[_new_row(chunk) for chunk in admitted],
        token_ids=columns[0],
        positions=columns[1],
        rows=columns[2],
        slots=columns[3:],
        mrope_positions=_mrope_positions(decodes, prefills) if uses_mrope else None,
        chunk_starts=np.array(starts, np.int32),
        sampled=np.array([offsets[i + 1] - 1 for i, c in enumerate(chunks) if c.samples], np.int32),
        shared_prefixes=cache.shared_prefixes([chunk.sequence.kv for chunk in decodes]),
        images=_image_slices(chunks, offsets),
        scored=scored,
        forced=_take_forced(chunks),
        num_drafts=len(decodes) - num_rows,
    )
    return Step(plan, sampled, owners, drafted)


def _with_drafts(chunk: Chunk) -> list[Chunk]:
    """Each draft is one more decode of its row."""
    positions = range(chunk.end, chunk.end + chunk.num_drafts)
    return [chunk, *(Chunk(chunk.sequence, each, each + 1, True) for each in positions)]


def _new_row(chunk: Chunk) -> NewRow:
    sequence, request = chunk.sequence, chunk.sequence.request
    prefixes = [
        CachedPrefix(own.start, own.slots[own.start : chunk.start]) for own in sequence.kv.groups
    ]
    return NewRow(
        row=sequence.row,
        sequence_id=sequence.id,
        token_ids=sequence.token_ids[: sequence.num_known],
        num_prompt_tokens=sequence.num_prompt_tokens,
        prefixes=prefixes,
        sampling=request.sampling,
        stop_token_ids=request.stop_token_ids,
        seed=request.seed,
        choice=sequence.choice,
        adapter=sequence.adapter_slot,
    )


def _decode_columns(decodes: list[Chunk], groups: int) -> Ints:
    """Each token's id, position and row, and then its slot in each cache group."""
    columns = np.empty((3 + groups, len(decodes)), np.int32)
    columns[0] = [chunk.sequence.token_ids.item(chunk.start) for chunk in decodes]
    columns[1] = [chunk.start for chunk in decodes]
    columns[2] = [chunk.sequence.row for chunk in decodes]
    for index in range(groups):
        columns[3 + index] = [c.sequence.kv.groups[index].slots.item(c.start) for c in decodes]
    return columns


def _with_draft_columns(columns: Ints, decodes: list[Chunk]) -> Ints:
    parts = []
    for index, chunk in enumerate(decodes):
        parts.append(columns[:, index : index + 1])
        if chunk.drafts:
            slots = [own.drafted[-1] for own in chunk.sequence.kv.groups]
            parts.append(_run_columns(chunk.drafts.token_ids, chunk.end, chunk.sequence.row, slots))
    return np.hstack(parts)


def _prefill_columns(chunk: Chunk) -> Ints:
    sequence, span = chunk.sequence, slice(chunk.start, chunk.end)
    slots = [own.slots[span] for own in sequence.kv.groups]
    return _run_columns(sequence.token_ids[span], chunk.start, sequence.row, slots)


def _run_columns(token_ids: Ints | list[int], start: int, row: int, slots: list[Ints]) -> Ints:
    columns = np.empty((3 + len(slots), len(token_ids)), np.int32)
    columns[0], columns[1] = token_ids, np.arange(start, start + len(token_ids))
    columns[2], columns[3:] = row, slots
    return columns


def _mrope_positions(decodes: list[Chunk], prefills: list[Chunk]) -> Ints:
    decoded = np.array([c.sequence.mrope_positions.at(c.start) for c in decodes], np.int32)
    prefilled = [c.sequence.mrope_positions.between(c.start, c.end) for c in prefills]
    return np.concatenate([decoded.reshape(-1, 3).T, *prefilled], axis=1)


def _image_slices(chunks: list[Chunk], offsets: list[int]) -> list[ImageSlice]:
    slices = []
    for chunk, offset in zip(chunks, offsets, strict=False):
        if chunk.start >= chunk.sequence.num_prompt_tokens:
            continue
        for image in chunk.sequence.request.images:
            first, last = max(chunk.start, image.start), min(chunk.end, image.end)
            if first < last:
                source = slice(first - image.start, last - image.start)
                target = slice(offset + first - chunk.start, offset + last - chunk.start)
                slices.append(ImageSlice(image, source, target))
    return slices


def _scored_tokens(
    prefills: list[Chunk], starts: list[int]
) -> tuple[ScoredTokens | None, list[Sequence]]:
    owners: list[Sequence] = []
    indices, token_ids = [], []
    for chunk, offset in zip(prefills, starts, strict=False):
        if scored := chunk.scored:
            sequence, shift = chunk.sequence, offset - chunk.start
            owners += [sequence] * len(scored)
            # A token's logprob comes from the position before it.
            indices.append(np.arange(scored.start, scored.stop, dtype=np.int32) - 1 + shift)
            token_ids.append(sequence.token_ids[scored.start : scored.stop])
    if not owners:
        return None, []
    top_logprobs = [sequence.request.sampling.top_logprobs or 0 for sequence in owners]
    return ScoredTokens(np.concatenate(indices), np.concatenate(token_ids), top_logprobs), owners


def _take_forced(chunks: list[Chunk]) -> dict[int, list[int]]:
    forced = {}
    for chunk in chunks:
        if (sequence := chunk.sequence).forced:
            forced[sequence.row], sequence.forced = sequence.forced, []
    return forced
