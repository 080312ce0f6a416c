"""How much of the host this process may use, which in a container is less than it sees."""

import os
from pathlib import Path

import psutil

CGROUP = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    if not hasattr(os, "sched_getaffinity"):  # macOS
        return os.cpu_count() or 1
    visible = len(os.sched_getaffinity(0))
    match _limit("cpu.max"):
        case [quota, period]:
            return min(visible, max(quota // period, 1))
    return visible


def available_memory() -> int:
    return min([psutil.virtual_memory().available, *_limit("memory.max")])


def _limit(name: str) -> list[int]:
    """Its numbers, or none if it is not set."""
    words = (CGROUP / name).read_text().split() if (CGROUP / name).exists() else []
    return [] if "max" in words else [int(word) for word in words]
