"""The most memory that a process has had resident, as Linux counts it."""

import re
from pathlib import Path

from benchmarks.processes import Role


def peak_megabytes(role: Role) -> float:
    return peak_megabytes_of(role.process.pid)


def peak_megabytes_of(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6


def reset_peak(role: Role) -> None:
    Path(f"/proc/{role.process.pid}/clear_refs").write_text("5")
