"""Threads that share a kernel's tasks, and go on being useful on a busy machine.

OpenMP gives each thread its share and waits for all of them, so a thread that has no core stalls
every kernel. Here the caller works through the tasks itself, and helpers claim what they can. It
waits only for tasks that have begun, and a helper with no task offers its core to other processes.
"""

import threading
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from radixq_worker.kernels.numba.compilation import compiled, inlined, kernel
from radixq_worker.kernels.numba.pointers import Pointer, emit_call, longs_at

# The board, which the threads share, is an array of int64. These are its fields.
_UNCLAIMED, _UNFINISHED, _COUNT, _FUNCTION, _ARGUMENTS, _THREADS, _SLEEPERS, _IS_CLOSED = range(8)
_SEMAPHORE, _BOARD_SIZE = 8, 16
# Waits are counted in pauses of some tens of nanoseconds. A yield may cost the rest of a time
# slice, so the caller yields only once a helper seems to have lost its core.
_CALLER_PAUSES = 2000
_HELPER_PAUSES = 100
_YIELDS_BEFORE_SLEEP = 400

_sched_yield = types.ExternalFunction("sched_yield", types.int32())
_sem_init = types.ExternalFunction("sem_init", types.int32(types.int64, types.int32, types.int32))
_sem_post = types.ExternalFunction("sem_post", types.int32(types.int64))
_sem_wait = types.ExternalFunction("sem_wait", types.int32(types.int64))


class Threads:
    """The calling thread and `count - 1` helpers. Only one thread at a time may run kernels."""

    def __init__(self, count: int) -> None:
        memory = np.zeros(_BOARD_SIZE, np.int64)
        self.board: int = memory.ctypes.data
        _open(self.board, count)
        helpers = [
            threading.Thread(target=_help, args=[self.board], name="kernels", daemon=True)
            for _ in range(count - 1)
        ]
        for helper in helpers:
            helper.start()
        weakref.finalize(self, _dismiss, memory, helpers)


def _dismiss(memory: NDArray[np.int64], helpers: list[threading.Thread]) -> None:
    _close(memory.ctypes.data)
    for helper in helpers:
        helper.join()


def parallel(function: Callable[..., None]) -> Any:
    """Turn `function(start, stop, *args)`, which does a range of tasks, into one that compiled code
    calls as `function(board, count, args)`, and that returns when all `count` tasks are done."""
    task = compiled(function)

    @intrinsic
    def run(typing: Any, board: Any, count: Any, args: Any) -> Any:
        args = types.Tuple([types.unliteral(arg) for arg in args])
        long = types.int64

        def call(context: Any, builder: Any, callee: Any, kinds: Any, values: Any) -> None:
            callee = typing.resolve_value_type(callee)
            context.get_function(callee, callee.get_call_type(typing, kinds, {}))(builder, values)

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
            # A function with the same signature for every kernel, which unpacks the arguments.
            name = builder.module.get_unique_name(f"{function.__name__}.entry")
            entry = ir.Function(builder.module, _entry_type(context), name)
            entry.linkage = "internal"
            inner = ir.IRBuilder(entry.append_basic_block())
            start, stop, address = context.call_conv.get_arguments(entry)
            packed = inner.load(inner.inttoptr(address, values[2].type.as_pointer()))
            unpacked = cgutils.unpack_tuple(inner, packed)
            call(context, inner, task, (long, long, *args), [start, stop, *unpacked])
            context.call_conv.return_native_none(inner)

            pointers = entry, cgutils.alloca_once_value(builder, values[2])
            addresses = [builder.ptrtoint(pointer, cgutils.intp_t) for pointer in pointers]
            call(context, builder, _share, (long,) * 4, [*values[:2], *addresses])

        return types.none(long, long, args), generate

    return run


def _entry_type(context: Any) -> Any:
    return context.call_conv.get_function_type(types.none, (types.int64,) * 3)


@intrinsic
def _enter(_: Any, entry: Any, start: Any, stop: Any, arguments: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        function = builder.inttoptr(args[0], _entry_type(context).as_pointer())
        context.call_conv.call_function(builder, function, types.none, signature.args[1:], args[1:])

    return types.none(*(types.int64,) * 4), generate


@intrinsic
def _get(_: Any, field: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(args[0], "seq_cst", 8)

    return types.int64(field), generate


@intrinsic
def _add(_: Any, field: Any, amount: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.atomic_rmw("add", *args, "seq_cst")

    return types.none(field, types.int64), generate


@intrinsic
def _replace(_: Any, field: Any, old: Any, new: Any) -> Any:
    """Compare and swap. Returns whether the field still had the old value."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_value(builder.cmpxchg(*args, "seq_cst"), 1)

    return types.boolean(field, types.int64, types.int64), generate


@intrinsic
def _pause(_: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        if builder.module.triple.startswith("x86_64"):
            emit_call(builder, "llvm.x86.sse2.pause", ir.VoidType())
        else:  # Arm's nearest equivalent
            emit_call(builder, "llvm.aarch64.isb", ir.VoidType(), cgutils.int32_t(15))

    return types.none(), generate


@inlined
def _work(board: Pointer) -> None:
    """Claim ever shorter ranges, so that the threads finish together. A claim comes before any look
    at the job, because only an unfinished task keeps the caller from posting another job."""
    while True:
        unclaimed = _get(board + _UNCLAIMED)
        if not unclaimed:
            return
        count = (unclaimed - 1) // (2 * board[_THREADS]) + 1
        if _replace(board + _UNCLAIMED, unclaimed, unclaimed - count):
            start = board[_COUNT] - unclaimed
            _enter(board[_FUNCTION], start, start + count, board[_ARGUMENTS])
            _add(board + _UNFINISHED, -count)


@compiled
def _share(address: int, count: int, entry: int, arguments: int) -> None:
    board = longs_at(address)
    if count <= 1 or board[_THREADS] == 1:
        _enter(entry, 0, count, arguments)
        return
    board[_FUNCTION], board[_ARGUMENTS] = entry, arguments
    board[_COUNT] = board[_UNFINISHED] = count
    _add(board + _UNCLAIMED, count)
    sleepers = _get(board + _SLEEPERS)
    if sleepers:
        _add(board + _SLEEPERS, -sleepers)
        for _ in range(sleepers):
            _sem_post(address + 8 * _SEMAPHORE)
    _work(board)
    pauses = 0
    while _get(board + _UNFINISHED):
        _pause()
        pauses += 1
        if pauses > _CALLER_PAUSES:
            _sched_yield()


@kernel
def _help(address: int) -> None:
    """A helper that falls asleep just as a job is posted misses only that job."""
    board, pauses = longs_at(address), 0
    while not _get(board + _IS_CLOSED):
        _pause()
        pauses += 1
        if _get(board + _UNCLAIMED):
            _work(board)
            pauses = 0
        elif pauses == _HELPER_PAUSES * _YIELDS_BEFORE_SLEEP:
            _add(board + _SLEEPERS, 1)
            _sem_wait(address + 8 * _SEMAPHORE)
            pauses = 0
        elif pauses % _HELPER_PAUSES == 0:
            _sched_yield()


@kernel
def _open(address: int, threads: int) -> None:
    longs_at(address)[_THREADS] = threads
    _sem_init(address + 8 * _SEMAPHORE, 0, 0)


@kernel
def _close(address: int) -> None:
    board = longs_at(address)
    _add(board + _IS_CLOSED, 1)
    for _ in range(board[_THREADS]):
        _sem_post(address + 8 * _SEMAPHORE)
