"""`python -m benchmarks.chaos`: a round on servers of its own. It fails if the audit does."""

import argparse
import json
import logging
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

import uvloop

from benchmarks.chaos import faults
from benchmarks.chaos.infrastructure import Infrastructure
from benchmarks.chaos.round import SABOTAGE, Plan, play


def main() -> None:
    arguments = vars(_parser().parse_args())
    prefix, output = arguments.pop("rabbitmq"), arguments.pop("output")
    plan, folder = Plan(**arguments), Path(tempfile.mkdtemp(prefix="radixq-chaos-"))
    output = output or folder / "figures.json"
    output.touch()  # a wrong path must not show only at the end
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("benchmarks").setLevel(logging.INFO)
    logging.getLogger("pika").setLevel(logging.CRITICAL)

    with Infrastructure.running(plan.disk_megabytes, prefix) as servers:
        version = servers.rabbitmq.nodes[0].version()
        print(f"RabbitMQ {version}; logs in {folder}; figures in {output}", flush=True)
        report = uvloop.run(play(plan, servers, folder))
    figures = json.dumps({"plan": asdict(plan), "rabbitmq": version, **report.figures()}, indent=2)
    output.write_text(f"{figures}\n")
    print(figures)
    sys.exit(bool(report.violations))


def _parser() -> argparse.ArgumentParser:
    kinds = [fault.__name__ for fault in faults.ALL]
    parser = argparse.ArgumentParser(description=__doc__)
    option = parser.add_argument
    option("--seed", type=int, default=Plan.seed, help="fixes the faults' order and lengths")
    option("--faults", type=int, default=Plan.faults)
    option("--requests", type=int, default=Plan.requests, help="the fewest to get accepted")
    option("--clients", type=int, default=Plan.clients, help="the workers' slots grow with them")
    option("--longest", type=float, default=Plan.longest, help="seconds that an outage may last")
    option(
        "--memory-after",
        type=float,
        default=Plan.memory_after,
        help="seconds that the load must last for memory to be judged",
    )
    option("--only", nargs="+", choices=kinds, default=(), metavar="FAULT", help=" ".join(kinds))
    option("--sabotage", choices=SABOTAGE, help="workers forget checkpoints, or leak memory")
    option("--rabbitmq", type=Path, default=Path("/usr"), help="the prefix it is installed under")
    option("--output", type=Path, help="the JSON file for the figures")
    return parser


if __name__ == "__main__":
    main()
