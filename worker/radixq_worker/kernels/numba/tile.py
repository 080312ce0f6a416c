"""The inner loop of every product: a few rows times one panel, with all sums in registers.

Each sum adds its terms in order, so it is the same whichever rows it is computed beside.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from radixq_worker.kernels.numba.pointers import CACHE_LINE, emit_prefetch
from radixq_worker.kernels.numba.tensors import FLOAT32, emit_load
from radixq_worker.kernels.numba.vectors import WIDTH, emit_multiply_add, emit_splat

# The sums may take three quarters of the registers, which leaves enough for the factors.
_HAS_AVX512 = "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2]
_SUMS = 384 if _HAS_AVX512 else 96  # of 32 registers of 16 floats; or 16 of 8, or 32 of 4
TILE_ROWS = 12 if _HAS_AVX512 else 6
_ROW_COUNTS = [count for count in (12, 8, 6, 4, 3, 2, 1) if count <= TILE_ROWS]


@intrinsic(prefer_literal=True)
def multiply_tile(
    _: Any, rows: Any, depth: Any, left: Any, panel: Any, kind: Any, out: Any, ahead: Any
) -> Any:
    """Add `left @ panel` to `out`, for as many of the rows as fit in registers. Returns how many.

    left: a float32 pointer to `[rows, depth]`, and its two strides.
    panel: the address of `[depth, WIDTH]` numbers of that kind, and the bytes between its rows.
    out: a float32 pointer to `[rows, WIDTH]`, its stride, and whether to keep what it holds.
    ahead: an address to prefetch, and how far it moves with each of the panel's rows.
    """
    long, floats = types.int64, types.CPointer(types.float32)
    pair = types.UniTuple(long, 2)
    left, out = types.Tuple([floats, long, long]), types.Tuple([floats, long, types.boolean])

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left, panel, out, ahead = (cgutils.unpack_tuple(builder, args[i]) for i in (2, 3, 5, 6))
        done = cgutils.alloca_once_value(builder, cgutils.intp_t(0))
        end = builder.append_basic_block()
        for count in _ROW_COUNTS:
            with builder.if_then(builder.icmp_signed(">=", args[0], cgutils.intp_t(count))):
                lanes = WIDTH if count * WIDTH <= _SUMS else WIDTH // 2
                for column in range(0, WIDTH, lanes):
                    shape = count, args[1], range(column, column + lanes)
                    _emit_loop(builder, *shape, left, panel, kind.literal_value, out, ahead)
                builder.store(cgutils.intp_t(count), done)
                builder.branch(end)
        builder.branch(end)
        builder.position_at_end(end)
        return builder.load(done)

    return long(long, long, left, pair, kind, out, pair), generate


def _emit_loop(
    builder: Any,
    rows: int,
    depth: Any,
    columns: range,
    left: Any,
    panel: Any,
    kind: int,
    out: Any,
    ahead: Any,
) -> None:
    long, lanes, item_size = cgutils.intp_t, len(columns), 4 if kind == FLOAT32 else 2
    floats = ir.VectorType(ir.FloatType(), lanes)

    def moved(start: Any, count: Any, stride: Any) -> Any:
        distance = builder.mul(count, stride)
        return (
            builder.add(start, distance) if start.type == long else builder.gep(start, [distance])
        )

    first = builder.gep(out[0], [long(columns.start)])
    places = [
        builder.bitcast(moved(first, long(r), out[1]), floats.as_pointer()) for r in range(rows)
    ]
    sums = [cgutils.alloca_once_value(builder, floats(None)) for _ in places]
    with builder.if_then(out[2]):
        for place, sum in zip(places, sums, strict=True):
            builder.store(builder.load(place, align=4), sum)

    with cgutils.for_range(builder, depth) as loop:
        for line in range(0, WIDTH * item_size, CACHE_LINE) if columns.start == 0 else ():
            emit_prefetch(builder, builder.add(moved(ahead[0], loop.index, ahead[1]), long(line)))
        address = builder.add(
            moved(panel[0], loop.index, panel[1]), long(columns.start * item_size)
        )
        weights, inputs = (
            emit_load(builder, address, kind, lanes),
            moved(left[0], loop.index, left[2]),
        )
        for row, sum in enumerate(sums):
            factor = emit_splat(builder, builder.load(moved(inputs, long(row), left[1])), lanes)
            builder.store(emit_multiply_add(builder, factor, weights, builder.load(sum)), sum)

    for place, sum in zip(places, sums, strict=True):
        builder.store(builder.load(sum), place, align=4)
