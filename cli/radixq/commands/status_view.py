"""`radixq status` in a terminal."""

from collections.abc import Iterable, Mapping
from datetime import datetime

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from radixq.commands.status_report import BatchSummary, Report
from radixq_shared.health import Verdict
from radixq_shared.store.processes import Process
from radixq_shared.store.reports.activity import Activity
from radixq_shared.store.reports.overview import KeyUsage, Queue, WorkerStatus
from radixq_shared.terminal import printable

Row = Mapping[str, str]

_COLOURS = {Verdict.HEALTHY: "green", Verdict.DEGRADED: "yellow", Verdict.DOWN: "red"}
_WORDS = frozenset(
    {"model", "worker", "version", "device", "state", "batch", "key", "status", "until"}
    | {"role", "host", "release"}
)


def print_report(report: Report) -> None:
    # As wide as it needs to be, so that no id is cut short.
    console, health, recent = Console(width=1_000_000), report.health, report.activity
    console.print(Text(health.verdict.capitalize(), f"bold {_COLOURS[health.verdict]}"))
    for problem in health.problems:
        console.print(Text(f"  {printable(problem)}"))
    no_workers = "None. Start one with `radixq serve` or `radixq worker MODEL`."
    sections = {
        "Queues": [_table(map(_queue, report.queues), "No model is known yet.")],
        "Workers": [_table((_worker(w, report.time) for w in report.workers), no_workers)],
        "Gateways and tasks": [_table(map(_process, report.processes), "None.")],
        f"Last {_duration((recent.end - recent.start).total_seconds())}": _activity(recent),
        "Batches": [_table((_batch(b, report.time) for b in report.batches), "None yet.")],
        "Usage today (UTC)": [_table(map(_usage, report.usage_today), "No request has ended.")],
    }
    for title, parts in sections.items():
        console.print(Text(f"\n{title}", "bold"))
        for part in parts:
            console.print(Padding.indent(part, 2))


def _queue(queue: Queue) -> Row:
    return {
        "model": queue.model,
        "running": f"{queue.running:,}",
        "waiting": f"{queue.waiting:,}",
        "oldest": _duration(queue.oldest_seconds) if queue.waiting else "-",
        "batch lines waiting": f"{queue.batch_waiting:,}",
    }


def _worker(worker: WorkerStatus, now: datetime) -> Row:
    cache = f"{_share(worker.kv_used, worker.kv_total)} of {worker.kv_total:,}"
    return {
        "worker": worker.id,
        "model": worker.model,
        "version": worker.version or "-",
        "device": worker.device,
        "state": worker.state,
        "load": f"{worker.running}/{worker.slots}" if worker.is_alive else "-",
        "KV cache": cache if worker.is_alive else "-",
        "heard": _ago(worker.last_seen, now),
    }


def _process(process: Process) -> Row:
    return {
        "role": process.role,
        "host": process.host,
        "pid": str(process.pid),
        "release": process.release,
    }


def _activity(recent: Activity) -> list[RenderableType]:
    if not recent.requests:
        return [Text("No request has ended.", "dim")]
    seconds = (recent.end - recent.start).total_seconds()
    totals = {
        "requests": f"{recent.requests:,}",
        "failed": f"{recent.failures:,}",
        "requests/s": f"{recent.requests / seconds:,.2f}",
        "prompt tokens/s": f"{recent.prompt_tokens / seconds:,.1f}",
        "output tokens/s": f"{recent.completion_tokens / seconds:,.1f}",
        "cache hits": _share(recent.cached_tokens, recent.prompt_tokens),
    }
    stages = {"start": recent.queue, "first token": recent.first_token, "end": recent.total}
    latencies = (
        {"until": name, "p50": _duration(ms.p50_ms / 1000), "p95": _duration(ms.p95_ms / 1000)}
        for name, ms in stages.items()
        if ms
    )
    return [_table([totals]), _table(latencies, "No latencies: none completed outside a batch.")]


def _batch(batch: BatchSummary, now: datetime) -> Row:
    done = batch.completed + batch.failed + batch.cancelled + batch.expired
    return {
        "batch": batch.id,
        "key": batch.key_name or "-",
        "status": batch.status,
        "lines": f"{done:,}/{batch.total:,}",
        "done": _share(done, batch.total),
        "failed": f"{batch.failed:,}",
        "cancelled": f"{batch.cancelled:,}",
        "expired": f"{batch.expired:,}",
        "created": _ago(batch.created_at, now),
    }


def _usage(usage: KeyUsage) -> Row:
    return {
        "key": usage.key_name or "-",
        "model": usage.model,
        "requests": f"{usage.requests:,}",
        "prompt tokens": f"{usage.prompt_tokens:,}",
        "cached": _share(usage.cached_tokens, usage.prompt_tokens),
        "output tokens": f"{usage.completion_tokens:,}",
    }


def _table(rows: Iterable[Row], if_empty: str = "") -> RenderableType:
    if not (rows := list(rows)):
        return Text(if_empty, "dim")
    table = Table(box=None, pad_edge=False, header_style="dim")
    for column in rows[0]:
        table.add_column(column, justify="left" if column in _WORDS else "right")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row.values()))
    return table


def _share(part: int, whole: int) -> str:
    """Rounded down, so that only all of it is 100%."""
    return f"{100 * part // whole}%" if whole else "-"


def _ago(moment: datetime, now: datetime) -> str:
    return f"{_duration((now - moment).total_seconds())} ago"


def _duration(seconds: float) -> str:
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60), ("s", 1)):
        if seconds >= size:
            return f"{round(seconds / size, 1):g} {unit}"
    return f"{1000 * seconds:.0f} ms"
