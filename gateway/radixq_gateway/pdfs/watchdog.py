"""Ends the child once it has passed a limit, or its gateway has died.

A thread can do this because calls into PDFium release the GIL. Unlike the kernel's limits, it works
on macOS too and says which limit was passed. PDFium also skips a picture for which the kernel
refuses memory, and reports nothing.
"""

import os
import resource
import sys
import threading
import time
from pathlib import Path

from radixq_gateway.pdfs.protocol import ExitStatus

CHECK_SECONDS = 0.01
BACKSTOP = 4  # times the memory limit, which Linux enforces in case the thread falls behind


def start(gateway_pid: int, seconds: float, memory: int) -> None:
    """`seconds` are of CPU time, so that a busy machine refuses no more than an idle one."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core file would hold the document
    deadline = time.process_time() + seconds
    threading.Thread(target=_watch, args=(gateway_pid, deadline, memory), daemon=True).start()
    if sys.platform == "linux":
        _, hard = resource.getrlimit(resource.RLIMIT_DATA)
        if hard == resource.RLIM_INFINITY or hard > BACKSTOP * memory:
            resource.setrlimit(resource.RLIMIT_DATA, (BACKSTOP * memory, hard))


def _watch(gateway_pid: int, deadline: float, memory: int) -> None:
    while os.getppid() == gateway_pid:
        if _resident_bytes() > memory:
            os._exit(ExitStatus.OUT_OF_MEMORY)
        if time.process_time() > deadline:
            os._exit(ExitStatus.OUT_OF_TIME)
        time.sleep(CHECK_SECONDS)
    os._exit(1)


def _resident_bytes() -> int:
    if sys.platform == "linux":  # where `ru_maxrss` starts at the gateway's peak
        return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
