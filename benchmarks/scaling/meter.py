"""The processor time, memory and SQL statements that each part of a fleet uses."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import psutil

from benchmarks.cluster import Cluster
from benchmarks.processes import Role

_STATEMENTS = """
    SELECT rolname, sum(calls) FROM pg_stat_statements JOIN pg_roles ON pg_roles.oid = userid
    WHERE dbid = (SELECT oid FROM pg_database WHERE datname = current_database()) GROUP BY rolname
"""


class Meter:
    def __init__(self, parts: Mapping[str, Sequence[psutil.Process]]) -> None:
        self._parts = parts
        self._start = self._read()

    def seconds(self) -> dict[str, float]:
        """Since it was made. `others` is whatever else the machine did, which should be little."""
        used = {name: total - self._start[name] for name, total in self._read().items()}
        machine = used.pop("machine")
        return used | {"others": machine - sum(used.values())}

    def _read(self) -> dict[str, float]:
        machine = psutil.cpu_times()
        return {"machine": machine.user + machine.nice + machine.system} | {
            name: sum(sum(process.cpu_times()[:2]) for process in processes if process.is_running())
            for name, processes in self._parts.items()
        }


class StatementCounter:
    """PostgreSQL's own count, which leaves out BEGIN and COMMIT."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        with cluster.database.writing() as connection:
            connection.exec_driver_sql("CREATE EXTENSION pg_stat_statements")
            connection.exec_driver_sql("SELECT pg_stat_statements_reset()")

    def by_user(self) -> dict[str, float]:
        """Since the counter was made. The cluster's own user is only measuring, and is left out."""
        counts = {user: float(calls) for user, calls in self._cluster.sql(_STATEMENTS)}
        counts.pop(self._cluster.database.url.username, None)
        return counts


def peak_megabytes(role: Role) -> float:
    """The most that the process has ever had resident."""
    status = Path(f"/proc/{role.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def percentiles(seconds: Sequence[float]) -> dict[str, float]:
    """In milliseconds."""
    return {f"p{p}": 1000 * float(np.percentile(seconds, p)) for p in (50, 99)}


def scaled(values: Mapping[str, float], factor: float) -> dict[str, float]:
    return {name: value * factor for name, value in values.items()}


def family(pid: int) -> list[psutil.Process]:
    process = psutil.Process(pid)
    return [process, *process.children(recursive=True)]
