"""How much of the host this process may use, which in a container is less than it sees."""

import os
from collections.abc import Iterator
from pathlib import Path

import psutil

CGROUP = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")
DEVICES = Path("/dev")
GPU_DRIVER = Path("/sys/bus/pci/drivers/nvidia")  # it lists even the GPUs of other containers


def usable_cores() -> int:
    if not hasattr(os, "sched_getaffinity"):  # macOS
        return os.cpu_count() or 1
    visible = len(os.sched_getaffinity(0))
    match _limit(CGROUP / "cpu.max"):
        case [quota, period]:
            return min(visible, max(quota // period, 1))
    return visible


def available_memory() -> int:
    return min([psutil.virtual_memory().available, *_memory_limits()])


def unclaimed_memory() -> int:
    """What this process could still add to the memory that it and its container's others have."""
    own = psutil.Process().memory_info().rss
    left = (max(limit - max(own, _claimed(group)), 0) for group, limit in _limited_groups())
    return min([psutil.virtual_memory().available, *left])


def memory_per_gpu() -> int:
    """The host's available memory over all its GPUs, or a container's limit over its own."""
    own = max(len(list(DEVICES.glob("nvidia[0-9]*"))), 1)
    in_host = max(len(list(GPU_DRIVER.glob("*:*"))), own)
    limits = (limit // own for limit in _memory_limits())
    return min([psutil.virtual_memory().available // in_host, *limits])


def _memory_limits() -> list[int]:
    return [limit for _, limit in _limited_groups()]


def _limited_groups() -> Iterator[tuple[Path, int]]:
    """This process's cgroup and its ancestors, with their limits. A container's is usually the
    root, but under Slurm or systemd, or in a privileged container, it is not."""
    for controller, name in (("", "memory.max"), ("memory", "memory.limit_in_bytes")):  # v2, v1
        own = _own_cgroup(controller)
        for group in (own, *own.parents):
            folder = CGROUP / controller / group
            yield from ((folder, limit) for limit in _limit(folder / name))


def _claimed(group: Path) -> int:
    """Its usage without the page cache, which the kernel gives up before it kills a process."""
    try:
        counts = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
    except OSError:
        return 0
    names = ("total_rss", "total_shmem") if "total_rss" in counts else ("anon", "shmem")  # v1, v2
    return sum(int(counts.get(name, 0)) for name in names)


def _own_cgroup(controller: str) -> Path:
    """Relative to the root."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            return Path(path.lstrip("/"))
    return Path()


def _limit(file: Path) -> list[int]:
    """Its numbers, or none if it is not set."""
    try:
        words = file.read_text().split()
    except OSError:
        return []
    return [] if "max" in words else [int(word) for word in words]
