"""A real cap on a process's memory, which needs no privileges.

RLIMIT_DATA counts all private writable memory, touched or not. Past the cap, Python raises
`MemoryError` and a Rust library aborts the process. Warm a process up with one small request before
capping it.
"""

import os
import re
import resource
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from tests.support.forks import Fork

# A new thread would count 8 MB for its stack, and timing decides how many threads a pool starts.
with_small_stacks = partial(Fork, preexec_fn=partial(threading.stack_size, 512 << 10))


@contextmanager
def memory_cap(extra_megabytes: float, pid: int | None = None) -> Iterator[None]:
    """Within the block, a process (by default this one) can grow by only so much.

    Children that it starts in the block inherit the same absolute cap."""
    pid = pid or os.getpid()
    status = Path(f"/proc/{pid}/status").read_text()
    used = 1024 * int(re.findall(r"VmData:\s*(\d+)", status)[0])
    soft, hard = resource.prlimit(pid, resource.RLIMIT_DATA)
    resource.prlimit(pid, resource.RLIMIT_DATA, (used + int(extra_megabytes * 1e6), hard))
    try:
        yield
    finally:
        with suppress(ProcessLookupError):
            resource.prlimit(pid, resource.RLIMIT_DATA, (soft, hard))
