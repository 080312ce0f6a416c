"""A truncated prompt depends on its worker's context. The job's checkpoint therefore records that
length, so that a successor with another context continues from the same prompt."""

from collections.abc import Callable

from msgspec.structs import replace

from radixq_shared.deltas import Delta, Raw


def recording(context: int, on_delta: Callable[[Delta], None]) -> Callable[[Delta], None]:
    def record(delta: Delta) -> None:
        if not delta.offset:
            delta = replace(delta, raw=replace(delta.raw or Raw(None, None), context=context))
        on_delta(delta)

    return record


def recorded_context(checkpoint: list[Delta]) -> int | None:
    return next((d.raw.context for d in checkpoint if d.raw and not d.offset), None)
