"""`python -m benchmarks.scaling [NAME ...]`, on servers of its own."""

import argparse
import json
from collections.abc import Callable
from functools import partial

from benchmarks.scaling import caching, pauses, throughput
from benchmarks.scaling.bench import Bench, Figures
from benchmarks.scaling.streams import Kind, streams
from benchmarks.servers import PostgreSQL, RabbitMQ

_SETTINGS = {
    "fsync": "on",
    "shared_preload_libraries": "pg_stat_statements",
    "pg_stat_statements.track_utility": "off",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        help="streams, keyed-streams, resumed-streams, requests, workers, affinity, failover",
    )
    parser.add_argument("--rate", type=int, default=500, help="of `requests`, a second")
    parser.add_argument("--workers", type=int, default=16, help="that `workers` compares with one")
    arguments = parser.parse_args()
    measurements: dict[str, Callable[[Bench], Figures]] = {
        "streams": partial(streams, kind=Kind.PLAIN),
        "keyed-streams": partial(streams, kind=Kind.KEYED),
        "resumed-streams": partial(streams, kind=Kind.RESUMED),
        "requests": partial(throughput.requests, rate=arguments.rate),
        "workers": partial(throughput.workers, most=arguments.workers),
        "affinity": caching.affinity,
        "failover": pauses.failover,
    }
    if unknown := set(arguments.names) - measurements.keys():
        parser.error(f"there is no measurement {unknown.pop()!r}")
    with RabbitMQ.running() as rabbitmq, PostgreSQL.running(**_SETTINGS) as postgresql:
        bench = Bench(rabbitmq, postgresql)
        for name in arguments.names or measurements:
            figures = json.dumps(measurements[name](bench))
            print(
                name,
                json.loads(figures, parse_float=lambda text: round(float(text), 2)),
                flush=True,
            )


if __name__ == "__main__":
    main()
