"""Keeps a stored history within the limits on a request, if its oldest turns may be dropped.

The worker then drops whatever more its model's context requires.
"""

from collections.abc import Callable, Mapping, Sequence
from math import ceil
from typing import TypeVar

from radixq_gateway.translation.draft import FileSource, ImageSource
from radixq_gateway.translation.limits import count_parts
from radixq_shared.jobs import ImageRef
from radixq_shared.settings import RequestLimits
from radixq_shared.truncation import AnyMessage, newest_positions

M = TypeVar("M", bound=AnyMessage)
Measure = Callable[[Sequence[AnyMessage]], int]


def shortened(
    messages: list[M], history: range, limits: RequestLimits, files: Mapping[str, bytes]
) -> tuple[list[M], range]:
    """The messages that stay, and which of those are history. `files` has their known images."""

    def image_bytes(some: Sequence[AnyMessage]) -> int:
        keys = {p.sha256 for message in some for p in message.parts if isinstance(p, ImageRef)}
        return sum(len(files[key]) for key in keys)

    measures: dict[Measure, int] = {
        len: limits.max_messages,
        count_parts: limits.max_content_parts,
        _count_images: limits.max_images,
        image_bytes: limits.max_body_bytes,
    }
    targets = {
        measure: _target(amount, limit)
        for measure, limit in measures.items()
        if (amount := measure(messages)) > limit
    }
    if not targets:
        return messages, history

    def fits(positions: list[int]) -> bool:
        some = [messages[at] for at in positions]
        return all(measure(some) <= target for measure, target in targets.items())

    kept = newest_positions(messages, fits)
    length = sum(at in history for at in kept)
    return [messages[at] for at in kept], range(history.start, history.start + length)


def _target(amount: int, limit: int) -> int:
    """Half a limit goes at a time, so that the next turns begin alike and share their history."""
    step = max(limit // 2, 1)
    return amount - ceil((amount - limit) / step) * step


def _count_images(messages: Sequence[AnyMessage]) -> int:
    return sum(
        part.must_be_image
        if isinstance(part, FileSource)
        else isinstance(part, ImageSource | ImageRef)
        for message in messages
        for part in message.parts
    )
