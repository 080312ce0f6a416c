"""The processor time that each part of a fleet uses."""

from collections.abc import Mapping, Sequence

import psutil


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


def family(pid: int) -> list[psutil.Process]:
    process = psutil.Process(pid)
    return [process, *process.children(recursive=True)]
