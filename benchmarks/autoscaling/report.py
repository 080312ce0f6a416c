"""What the clients and the scaler saw."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from statistics import median

from benchmarks.autoscaling.day import DAY, Result
from benchmarks.autoscaling.scaler import Reading


def of_day(
    results: Sequence[Result], readings: Sequence[Reading], start: float, hour: float
) -> Iterator[str]:
    yield "| period | seconds | requests | failed | workers | median s | longest s |"
    yield "| --- | --- | --- | --- | --- | --- | --- |"
    for period in DAY:
        end = start + period.hours * hour
        sent = [each for each in results if start <= each.sent_at < end]
        counts = (each.workers for each in readings if start <= each.at < end)
        times = [each.seconds for each in sent]
        cells = [
            period.name,
            f"{end - start:g}",
            len(sent),
            sum(bool(each.error) for each in sent),
            ", ".join(str(count) for count, _ in groupby(counts)),
            *(f"{figure(times):.1f}" if times else "" for figure in (median, max)),
        ]
        yield f"| {' | '.join(map(str, cells))} |"
        start = end
    used = sum((then.at - now.at) * now.workers for now, then in pairwise(readings))
    fixed = (readings[-1].at - readings[0].at) * max(each.workers for each in readings)
    yield f"Worker time: {used:.0f} s, which is {used / fixed:.0%} of a fleet fixed at the most."
    agreeing = groupby(readings, lambda each: len(set(each.answers)) == 1)
    differences = [len([*run]) for agrees, run in agreeing if not agrees]
    yield (
        f"The gateways differed in {sum(differences)} of {len(readings)} readings, "
        f"and in at most {max(differences, default=0)} in a row."
    )


def answers_in(readings: Sequence[Reading], start: float, end: float) -> list[int | None]:
    return [answer for each in readings if start <= each.at < end for answer in each.answers]
