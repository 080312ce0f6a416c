"""Times workloads from several client processes, and records each run."""

import argparse
import math
import multiprocessing
import random
import signal
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks import workloads
from benchmarks.http_load import Endpoint, stream_in_turn
from benchmarks.jobs import Job, check_tokens, scenario
from benchmarks.versus import results

WORKLOADS = (*workloads.TEXT_WORKLOADS, *workloads.PHOTO_WORKLOADS)


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--only", nargs="+", choices=WORKLOADS, help="The workloads to time.")
    add("--out", type=Path, default=Path("results.jsonl"), help="Results are appended to this.")
    add("--runs", type=int, default=3, help="The most runs of a workload.")
    add("--enough", type=float, default=7, help="Stop repeating a workload after these seconds.")
    add("--timeout", type=float, default=600, help="Seconds after which a run fails.")
    add("--clients", type=int, default=4, help="Client processes.")
    add("--scale", type=float, default=1, help="Send this share of the requests and their tokens.")
    add("--seed", type=int, default=random.randrange(2**31), help="By default, caches are cold.")


def time_workloads(
    servers: Mapping[str, Endpoint],
    shape: str,
    names: Sequence[str],
    options: argparse.Namespace,
    card: str = "",
) -> bool:
    """Whether all runs succeeded. Servers take turns, so a run that is cut leaves whole rows."""
    succeeded, cold = True, set(servers)
    for name in names:
        label = name if options.scale == 1 else f"{name} at scale {options.scale:g}"
        for server, endpoint in servers.items():
            result = results.Result(shape, server, label, card=card, seed=options.seed)
            try:
                if server in cold:
                    _run(endpoint, "warm-up", options.seed, options)
                    cold.remove(server)
                while len(result.runs) < options.runs and sum(result.runs) < options.enough:
                    seed = options.seed + len(result.runs)  # other prompts, which no cache holds
                    result.runs.append(round(_run(endpoint, name, seed, options), 4))
                    results.append(options.out, result)
            except (OSError, RuntimeError, ValueError) as error:
                succeeded, result.error = False, (str(error) or repr(error))[:400]
                results.append(options.out, result)
    return succeeded


def _run(server: Endpoint, workload: str, seed: int, options: argparse.Namespace) -> float:
    """Seconds from the first request until the last answer has ended."""
    jobs = _scaled(scenario(workload, seed), options.scale)
    at_once = min(workloads.AT_ONCE.get(workload, len(jobs)), len(jobs))
    count, context = min(options.clients, at_once), multiprocessing.get_context("fork")
    end_quietly = partial(signal.signal, signal.SIGTERM, signal.SIG_DFL)
    with context.Manager() as manager, context.Pool(count, end_quietly) as pool:
        start = manager.Barrier(count).wait
        shares = [
            (server, [jobs[i] for i in own], len(connections), start)
            for own, connections in zip(
                _split(len(jobs), count), _split(at_once, count), strict=True
            )
        ]
        try:
            parts = pool.starmap_async(stream_in_turn, shares, 1).get(options.timeout)
        except multiprocessing.TimeoutError:
            raise TimeoutError(f"A run of {workload} took over {options.timeout:g} s.") from None
    traces = [trace for part in parts for trace in part]
    check_tokens(traces)
    return max(trace.ended for trace in traces) - min(trace.sent for trace in traces)


def _split(total: int, parts: int) -> list[range]:
    return [range(total * i // parts, total * (i + 1) // parts) for i in range(parts)]


def _scaled(jobs: list[Job], scale: float) -> list[Job]:
    def share(count: int) -> int:
        return math.ceil(count * scale)

    return [
        replace(
            job,
            prompt=job.prompt[: share(len(job.prompt))]
            if isinstance(job.prompt, list)
            else job.prompt,
            max_tokens=share(job.max_tokens),
        )
        for job in jobs[: share(len(jobs))]
    ]
