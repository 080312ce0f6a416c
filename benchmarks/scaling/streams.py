"""1,000 streams of 10 tokens a second, which arrive over 5 s and last for 30."""

from enum import Enum, auto

import numpy as np

from benchmarks.http_load import Move, stream_all
from benchmarks.jobs import Job
from benchmarks.scaling.bench import Bench, Figures
from benchmarks.scaling.meter import StatementCounter, peak_megabytes, percentiles, scaled
from benchmarks.stand_in.language import is_whole

STREAMS, TOKENS = 1000, 300
MOVE_SECONDS = 10  # into each stream


class Kind(Enum):
    PLAIN = auto()
    KEYED = auto()  # each has an Idempotency-Key, so it can be resumed
    RESUMED = auto()  # each also hangs up, and resumes on a second gateway


def streams(bench: Bench, kind: Kind) -> Figures:
    jobs = [Job([i % 256, i // 256] * 16, TOKENS, 5 * i / STREAMS) for i in range(STREAMS)]
    flags, is_resumed = ["--step-ms", 100, "--max-running", 256], kind == Kind.RESUMED
    with bench.fleet(5, flags, gateways=1 + is_resumed) as setup:
        move = Move(setup.gateways[-1].url, MOVE_SECONDS) if is_resumed else None
        meter, statements = bench.meter(setup), StatementCounter(setup.cluster)
        traces = stream_all(setup.gateway.url, setup.cluster.model, jobs, kind != Kind.PLAIN, move)
        used, counts = meter.seconds(), statements.by_user()
        megabytes = [peak_megabytes(gateway) for gateway in setup.gateways]
    if broken := sum(len(t.text) != TOKENS or not is_whole(t.text) for t in traces):
        raise AssertionError(f"{broken} streams lost or repeated a token")

    starts, ends = [t.times[0] for t in traces], [t.times[-1] for t in traces]
    all_open = max(min(ends) - max(starts), 0)  # 0 if the machine could not keep up
    events = sum(max(starts) < moment <= min(ends) for t in traces for moment in t.times)
    tokens_an_event = STREAMS * TOKENS / sum(len(t.times) for t in traces)
    figures: Figures = {
        "seconds": max(ends),
        "seconds with all open": all_open,
        "tokens/s with all open": events * tokens_an_event / all_open if all_open else None,
        "slowest stream, tokens/s": min((TOKENS - 1) / np.subtract(ends, starts)),
        "first token, ms": percentiles([t.times[0] - t.sent for t in traces]),
        "gap, ms": percentiles([gap for t in traces for gap in np.diff(t.times[:-1])]),
        "gateway MB": megabytes[0],
        "SQL statements/s": scaled(counts, 1 / max(ends)),
        "CPU µs a token": scaled(used, 1e6 / (STREAMS * TOKENS)),
    }
    if is_resumed:
        figures["second gateway MB"] = megabytes[1]
        figures["first token after resuming, ms"] = percentiles([t.resume_wait for t in traces])
    return figures
