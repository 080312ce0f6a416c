"""How many workers a model wants, given its load so far.

The state counts seconds down, and holds no deadline. So time in which nobody measures, such as an
outage, brings no model closer to zero.
"""

import math

from msgspec import Struct, field

from radixq_shared.pools import ServedModel

TARGET_UTILISATION = 0.8  # of a worker's slots
SMOOTHING_SECONDS = 15.0  # or a tenth of the idle time, if that is less
PEAK_SECONDS = 300.0  # or the idle time, if that is less
RETIRED_IDLE_SECONDS = 5.0
LONGEST_STEP_SECONDS = 3.0  # any more since the last measurement was an outage


class Demand(Struct, frozen=True):
    """It is stored as JSON."""

    load: float = 0  # a moving average of the sequences that run or wait
    # For each number of workers that was needed lately, how much longer it is kept.
    seconds_left: dict[int, float] = field(default_factory=dict)

    def after(self, seconds: float, load: int, in_use: bool, model: ServedModel) -> "Demand":
        """A model can be `in_use` with no `load`, as short requests end between measurements."""
        idle_time = RETIRED_IDLE_SECONDS if model.is_retired else model.declaration.idle_time
        seconds = min(max(seconds, 0), LONGEST_STEP_SECONDS)
        weight = 1 - math.exp(-seconds / min(SMOOTHING_SECONDS, idle_time / 10))
        average = self.load + weight * (load - self.load)
        left = {n: min(time, idle_time) - seconds for n, time in self.seconds_left.items()}
        if in_use:
            left[1] = idle_time
        if (needed := _workers_for(average, model)) > 1:
            left[needed] = min(PEAK_SECONDS, idle_time)
        return Demand(average, {n: time for n, time in left.items() if time > 0})

    def wanted_workers(self, model: ServedModel) -> int:
        limits, wanted = model.declaration, max(self.seconds_left, default=0)
        if not model.is_retired:
            wanted = max(wanted, limits.min_workers)
        return wanted if limits.max_workers is None else min(wanted, limits.max_workers)


def _workers_for(load: float, model: ServedModel) -> int:
    each = model.declaration.jobs_per_worker or TARGET_UTILISATION * model.main.slots_per_worker
    # Only a model's first worker can tell how many slots each has.
    return math.ceil(round(load) / max(each, 1)) if each else 1
