"""`python -m benchmarks.chaos`: a round on servers of its own. It fails if the audit does."""

import argparse
import logging
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import uvloop

from benchmarks.chaos.faults import OF_THE_REST, OF_WORKERS
from benchmarks.chaos.round import Plan, Report, play
from benchmarks.servers import PostgreSQL, RabbitMQ
from benchmarks.traffic.records import Cause, Fate


def main() -> None:
    kinds = [fault.__name__ for fault in OF_WORKERS + OF_THE_REST]
    parser = argparse.ArgumentParser(description=__doc__)
    option = parser.add_argument
    option("--seed", type=int, default=Plan.seed, help="fixes the faults' order and lengths")
    option("--faults", type=int, default=Plan.faults)
    option("--requests", type=int, default=Plan.requests, help="the fewest to get accepted")
    option("--longest", type=float, default=Plan.longest, help="seconds that an outage may last")
    option("--only", nargs="+", choices=kinds, default=(), metavar="FAULT", help=" ".join(kinds))
    option("--sabotage", action="store_true", help="workers ignore streams' checkpoints")
    option("--rabbitmq", type=Path, default=Path("/usr"), help="the prefix it is installed under")
    arguments = vars(parser.parse_args())
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("benchmarks").setLevel(logging.INFO)
    logging.getLogger("pika").setLevel(logging.CRITICAL)

    folder, start = Path(tempfile.mkdtemp(prefix="radixq-chaos-")), time.monotonic()
    with RabbitMQ.running(arguments.pop("rabbitmq")) as rabbitmq, PostgreSQL.running() as database:
        print(f"RabbitMQ {rabbitmq.version()}; logs in {folder}", flush=True)
        report = uvloop.run(play(Plan(**arguments), rabbitmq, database, folder))
    print(f"seconds: {time.monotonic() - start:.0f}\n{_summary(report)}")
    sys.exit(bool(report.violations))


def _summary(report: Report) -> str:
    def tally(items: Iterable[object]) -> str:
        counts = Counter(items)
        return f"{counts.total()} ({', '.join(f'{n} {item}' for item, n in counts.most_common())})"

    records, jobs = report.records, report.jobs
    refusals = [record for record in records if record.fate == Fate.REFUSED]
    waits = sorted(record.seconds for record in refusals) or [0]
    lines = [
        f"faults: {tally(report.faults.elements())}",
        f"requests: {tally(record.fate for record in records)}",
        f"refusals: {tally(record.error for record in refusals)}",
        f"seconds to a refusal: median {waits[len(waits) // 2]:.2f}, most {waits[-1]:.1f}",
        f"jobs: {tally(job.outcome.status if job.outcome else 'unfinished' for job in jobs)}",
        f"jobs with more than one attempt: {sum(job.attempts > 1 for job in jobs)}",
        f"resumable streams: {tally(r.kind.split()[-1] for r in records if r.replay)}",
        *(f"  resumed after a {cause}: {len(report.resumed_after(cause))}" for cause in Cause),
        f"  outlived both their gateway and an attempt: {len(report.resumed_on_another_worker())}",
        f"violations: {len(report.violations)}",
    ]
    return "\n".join(lines + report.violations[:50])


if __name__ == "__main__":
    main()
