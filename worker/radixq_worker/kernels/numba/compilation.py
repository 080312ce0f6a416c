"""How these functions are compiled, and where their machine code is kept.

They take addresses and not arrays, which would cost more to pass than a small kernel takes to run.
So each kernel has one signature, and is compiled or loaded as its module is imported.
"""

import fcntl
import hashlib
import inspect
import logging
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core.registry import cpu_target
from numba.extending import register_jitable

log = logging.getLogger(__name__)

F = TypeVar("F", bound=Callable[..., Any])

# Nothing allocates or raises, and Python calls only the kernels.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_TYPES = {int: numba.int64, float: numba.float32, bool: numba.boolean}


def compiled(function: F) -> F:
    """For a function that only other compiled functions call."""
    return cast(F, register_jitable(**_OPTIONS)(function))


def inlined(function: F) -> F:
    return cast(F, register_jitable(forceinline=True, **_OPTIONS)(function))


def kernel(function: F) -> F:
    """For a function that Python calls, with the types in its annotations. It releases the GIL."""
    signature = tuple(_TYPES[p.annotation] for p in inspect.signature(function).parameters.values())
    jit = partial(numba.njit, signature, nogil=True, **_OPTIONS)
    if folder := _cache_folder():
        with suppress(OSError), (folder / "lock").open("w") as lock:  # the disk may be full
            fcntl.flock(lock, fcntl.LOCK_EX)  # of engines that start together, one compiles
            numba.config.CACHE_DIR = str(folder)
            with suppress(EOFError, pickle.UnpicklingError):  # a power cut can leave files empty
                return cast(F, jit(cache=True)(function))
            for damaged in folder.glob(f"*/*.{function.__name__}-*"):
                damaged.unlink()
            return cast(F, jit(cache=True)(function))
    return cast(F, jit()(function))


@cache
def _cache_folder() -> Path | None:
    """Its name depends on every file here, because Numba watches only a kernel's own file."""
    here = Path(__file__).parent
    sources = [
        path.read_bytes() for path in sorted([*here.glob("*.py"), *here.parent.glob("*.py")])
    ]
    target = numba.__version__, cpu_target.target_context.codegen().magic_tuple()
    name = hashlib.sha256(repr((target, sources)).encode()).hexdigest()[:16]
    try:
        folder = platformdirs.user_cache_path("radixq") / "kernels" / name
        if not folder.exists():
            folder.mkdir(parents=True, exist_ok=True)
            log.info("Compiling the CPU's kernels, once, into %s", folder)
        (folder / "lock").touch()
    except (OSError, RuntimeError) as error:  # the second, for a user with no home
        log.warning("The CPU's kernels will be compiled again at the next start: %s", error)
        return None
    return folder
