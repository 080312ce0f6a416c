"""What a round has found so far, and its figures."""

import logging
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import median

from benchmarks.chaos.memory import MemoryLog
from benchmarks.traffic.audit import Stored
from benchmarks.traffic.records import Cause, Fate, Record

log = logging.getLogger(__name__)


@dataclass
class Report:
    records: list[Record]
    jobs: list[Stored] = field(default_factory=list)  # once the round is over
    faults: Counter[str] = field(default_factory=Counter)
    memory: MemoryLog = field(default_factory=MemoryLog)
    is_memory_judged: bool = False
    violations: list[str] = field(default_factory=list)
    started_at: float = field(default_factory=time.monotonic)
    _known: set[str] = field(default_factory=set)

    def add(self, violations: Iterable[str]) -> None:
        for violation in violations:
            if violation not in self._known:
                self._known.add(violation)
                self.violations.append(violation)
                log.error("VIOLATION: %.500s", violation)

    def resumed_after(self, cause: Cause) -> list[Record]:
        return [record for record in self.records if record.resumed_after(cause)]

    def figures(self) -> dict[str, object]:
        records, jobs = self.records, self.jobs
        refusals = [record for record in records if record.fate == Fate.REFUSED]
        waits = [record.seconds for record in refusals] or [0]
        moved = {job.id for job in jobs if job.attempts > 1}
        return {
            "seconds": round(time.monotonic() - self.started_at),
            "faults": _tally(self.faults.elements()),
            "accepted requests": sum(record.job_id is not None for record in records),
            "requests by kind": _tally(record.kind for record in records),
            "requests by fate": _tally(record.fate for record in records),
            "failures": _tally(f"{r.kind}: {r.error}" for r in records if r.fate == Fate.FAILED),
            "refusals": _tally(record.error for record in refusals),
            "seconds to a refusal": {
                "median": round(median(waits), 2),
                "most": round(max(waits), 1),
            },
            "jobs": _tally(job.outcome.status if job.outcome else "unfinished" for job in jobs),
            "jobs with more than one attempt": len(moved),
            "streams resumed after a": {cause: len(self.resumed_after(cause)) for cause in Cause},
            "streams that outlived both their gateway and an attempt": sum(
                record.job_id in moved for record in self.resumed_after(Cause.LOST_CONNECTION)
            ),
            "megabytes": {
                f"{process.kind} {process.pid}": {
                    "least in each sixth": floors,
                    "most": round(max(size for _, size in self.memory.samples[process])),
                }
                for process, floors in self.memory.floors().items()
            },
            "memory was judged": self.is_memory_judged,
            "violations": len(self.violations),
            "first violations": self.violations[:50],
        }


def _tally(items: Iterable[object]) -> dict[str, int]:
    counts = Counter(map(str, items))
    return {"all": counts.total(), **dict(counts.most_common())}
