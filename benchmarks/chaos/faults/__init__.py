"""Everything that a round does to the fleet. A fault returns once it has been lifted."""

import random
from collections.abc import Collection, Iterator

from benchmarks.chaos.faults import broker, database, gateways, neighbours, workers
from benchmarks.chaos.faults.scene import Fault

# The series run side by side, so that faults overlap.
SERIES = (workers.FAULTS, broker.FAULTS + database.FAULTS, gateways.FAULTS + neighbours.FAULTS)
ALL = [fault for series in SERIES for fault in series]
OUTAGES = broker.OUTAGES + database.OUTAGES


def shuffled(seed: int, only: Collection[str] = ()) -> Iterator[Fault]:
    """Each kind comes once before any comes again. Outages then sit out every other turn, or the
    fleet would be down for most of the time."""
    kinds = [fault for fault in ALL if not only or fault.__name__ in only]
    milder = [fault for fault in kinds if fault not in OUTAGES]
    draw = random.Random(seed)
    while kinds:
        yield from draw.sample(kinds, len(kinds))
        yield from draw.sample(milder, len(milder))
