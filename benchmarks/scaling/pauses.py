"""How long streams stand still when their worker is lost and another has room."""

import signal
import threading

import numpy as np

from benchmarks.http_load import stream_all
from benchmarks.jobs import Job
from benchmarks.scaling.bench import Bench, Figures


def failover(bench: Bench) -> Figures:
    """The longest gap in 24 streams on two workers, of which one gets a signal after 2 s."""
    jobs = [Job([number] * 128, 200) for number in range(24)]
    figures: Figures = {}
    for name, number in (
        ("kill", signal.SIGKILL),
        ("drain", signal.SIGTERM),
        ("freeze", signal.SIGSTOP),
    ):
        with bench.fleet(2, ["--drain-timeout", 0]) as setup:
            url = setup.gateway.url
            threading.Timer(2, setup.workers[0].process.send_signal, [number]).start()
            traces = stream_all(url, setup.cluster.model, jobs)
            [(moved,)] = setup.cluster.sql("SELECT count(*) FROM jobs WHERE attempts > 1")
            longest = max(float(np.diff(trace.times).max()) for trace in traces)
            figures[name] = {"streams moved": moved, "longest pause, s": longest}
    return figures
