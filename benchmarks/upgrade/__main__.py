"""`python -m benchmarks.upgrade`, on servers of its own. It fails if the audit does."""

import argparse
import logging
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import uvloop

from benchmarks.servers import PostgreSQL, RabbitMQ
from benchmarks.upgrade import release
from benchmarks.upgrade.rehearsal import Report, rehearse

DATABASES = ("postgresql", "sqlite")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--databases", nargs="+", choices=DATABASES, default=DATABASES)
    arguments = parser.parse_args()
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("benchmarks").setLevel(logging.INFO)

    root, has_failed = Path(tempfile.mkdtemp(prefix="radixq-upgrade-")), False
    try:
        source = release.export(root / "release")
    except release.MissingHistory as error:
        sys.exit(str(error))
    with ExitStack() as stack:
        rabbitmq = stack.enter_context(RabbitMQ.running())
        for name in dict.fromkeys(arguments.databases):
            (folder := root / name).mkdir()
            url = f"sqlite:///{folder}/radixq.db"
            if name == "postgresql":
                url = stack.enter_context(PostgreSQL.running()).new_database()
            print(f"{name}; logs in {folder}", flush=True)
            start = time.monotonic()
            report = uvloop.run(rehearse(source, rabbitmq.url, url, folder))
            print(f"seconds: {time.monotonic() - start:.0f}\n{_summary(report)}", flush=True)
            has_failed |= bool(report.violations)
    sys.exit(has_failed)


def _summary(report: Report) -> str:
    counts = Counter(f"{record.kind}, {record.fate}" for record in report.records)
    lines = [f"{name}: {count}" for name, count in [*counts.items(), *report.crossings.items()]]
    lines.append(f"seconds for the slowest request: {max(r.seconds for r in report.records):.1f}")
    return "\n".join([*lines, f"violations: {len(report.violations)}", *report.violations[:50]])


if __name__ == "__main__":
    main()
