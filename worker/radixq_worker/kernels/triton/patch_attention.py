"""A vision tower's attention, in which every patch of an image or a window sees all the others.

Towers' heads are often 72 or 80 wide. Padding them to 128 would waste over a third of the work, so
a head is split into two powers of two: its front, and the rest.

Such narrow heads spend more time on the softmax than on the products. Its running maximum only
guards against overflow, so a tile keeps the maximum of one block of keys, and never rescales. In
the rare case that another score is far larger, the tile starts again with a running maximum.
"""

import math

import triton
import triton.language as tl
from torch import Tensor

from radixq_worker.kernels.interface import Rotation, Spans
from radixq_worker.kernels.triton.online_softmax import Tile
from radixq_worker.kernels.triton.rope import rotate_in_place

TILE = Tile(rows=128, keys=64, warps=8, stages=3)
MAX_REGISTERS = 128  # so that two tiles share a multiprocessor, and one multiplies as one waits
MAX_NORMALISER = tl.constexpr(2.0**96)

# Quoted where they are used, because Triton would take the names for functions to compile.
Halves = tuple[tl.tensor, tl.tensor]  # the front of some heads, and their rest
State = tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]  # two halves, maximum and normaliser


@triton.jit
def _load(heads: tl.tensor, DIM: tl.constexpr, FRONT: tl.constexpr, REST: tl.constexpr) -> "Halves":
    front, rest = tl.arange(0, FRONT)[None, :], FRONT + tl.arange(0, REST)[None, :]
    return (
        tl.load(heads[:, None] + front, front < DIM, other=0.0),
        tl.load(heads[:, None] + rest, rest < DIM, other=0.0),
    )


@triton.jit
def _fold(
    state: "State",
    queries: "Halves",
    keys_ptr: tl.tensor,
    is_real: tl.tensor,
    RESCALES: tl.constexpr,
    SCALE: tl.constexpr,
    HEADS: tl.constexpr,
    DIM: tl.constexpr,
) -> "State":
    """Fold one block of keys into the online softmax. Scores are in base 2."""
    front, rest, maximum, normaliser = state
    keys = _load(keys_ptr, DIM, front.shape[1], rest.shape[1])
    scores = tl.dot(queries[0], tl.trans(keys[0]), input_precision="ieee")
    if front.shape[1] < DIM:
        scores = tl.dot(queries[1], tl.trans(keys[1]), scores, input_precision="ieee")
    if is_real is not None:
        scores = tl.where(is_real[None, :], scores, float("-inf"))
    if RESCALES:
        new_maximum = tl.maximum(maximum, tl.max(scores, axis=1) * SCALE)
        decay, maximum = tl.exp2(maximum - new_maximum), new_maximum
        front, rest, normaliser = front * decay[:, None], rest * decay[:, None], normaliser * decay
    weights = tl.exp2(scores * SCALE - maximum[:, None])
    normaliser += tl.sum(weights, axis=1)
    values = _load(keys_ptr + HEADS * DIM, DIM, front.shape[1], rest.shape[1])
    weights = weights.to(values[0].dtype)
    front = tl.dot(weights, values[0], front, input_precision="ieee")
    if front.shape[1] < DIM:
        rest = tl.dot(weights, values[1], rest, input_precision="ieee")
    return front, rest, maximum, normaliser


@triton.jit
def _attend(
    queries: "Halves",
    keys_ptr: tl.tensor,
    length: tl.tensor,
    RESCALES: tl.constexpr,
    SCALE: tl.constexpr,
    HEADS: tl.constexpr,
    DIM: tl.constexpr,
    BLOCK_KEYS: tl.constexpr,
) -> "State":
    rows: tl.constexpr = queries[0].shape[0]
    stride: tl.constexpr = 3 * HEADS * DIM
    state = (
        tl.zeros(queries[0].shape, tl.float32),
        tl.zeros(queries[1].shape, tl.float32),
        tl.full((rows,), float("-inf"), tl.float32),
        tl.zeros((rows,), tl.float32),
    )
    # The last block goes first. Only it can need a mask.
    block, whole = tl.arange(0, BLOCK_KEYS), (length - 1) // BLOCK_KEYS * BLOCK_KEYS
    keys = keys_ptr + tl.minimum(whole + block, length - 1) * stride
    state = _fold(state, queries, keys, whole + block < length, True, SCALE, HEADS, DIM)
    for first in range(0, whole, BLOCK_KEYS):
        keys = keys_ptr + (first + block) * stride
        state = _fold(state, queries, keys, None, RESCALES, SCALE, HEADS, DIM)
    return state[0], state[1], state[2], state[3]


@triton.jit(do_not_specialize=["tiles_per_span"])
def _attend_patches(
    qkv_ptr: tl.tensor,
    out_ptr: tl.tensor,
    starts_ptr: tl.tensor,
    tiles_per_span: int,
    SCALE: tl.constexpr,
    HEADS: tl.constexpr,
    DIM: tl.constexpr,
    FRONT: tl.constexpr,
    REST: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_KEYS: tl.constexpr,
) -> None:
    span, first_row = tl.program_id(0) // tiles_per_span, tl.program_id(0) % tiles_per_span
    start, head = tl.load(starts_ptr + span), tl.program_id(1) * DIM
    length, first_row = tl.load(starts_ptr + span + 1) - start, first_row * BLOCK_ROWS
    if first_row >= length:
        return
    stride: tl.constexpr = 3 * HEADS * DIM
    qkv_ptr += start.to(tl.int64) * stride + head
    rows = first_row + tl.arange(0, BLOCK_ROWS)
    queries = _load(qkv_ptr + tl.minimum(rows, length - 1) * stride, DIM, FRONT, REST)
    keys_ptr = qkv_ptr + HEADS * DIM
    overflows: tl.constexpr = queries[0].dtype == tl.float16  # it has too little range to try
    state = _attend(queries, keys_ptr, length, overflows, SCALE, HEADS, DIM, BLOCK_KEYS)
    if tl.max(state[3]) > MAX_NORMALISER:
        state = _attend(queries, keys_ptr, length, True, SCALE, HEADS, DIM, BLOCK_KEYS)

    out = out_ptr + ((start + rows).to(tl.int64) * HEADS * DIM + head)[:, None]
    is_real, normaliser = (rows < length)[:, None], state[3][:, None]
    front, rest = tl.arange(0, FRONT)[None, :], FRONT + tl.arange(0, REST)[None, :]
    tl.store(out + front, state[0] / normaliser, is_real & (front < DIM))
    tl.store(out + rest, state[1] / normaliser, is_real & (rest < DIM))


def patch_attention(qkv: Tensor, rotation: Rotation | None, spans: Spans) -> Tensor:
    patches, _, heads, dim = qkv.shape
    if rotation:
        rotate_in_place(qkv.flatten(1, 2), 2 * heads, rotation)
    out = qkv.new_empty(patches, heads * dim)
    front = max(triton.next_power_of_2(dim + 1) // 2, 16)
    rest = max(triton.next_power_of_2(max(dim - front, 1)), 16)
    # The tile is tuned for a front of 128 bytes, and shrinks for a wider one to fit on the chip.
    oversize = max(front * qkv.element_size() // 128, 1)
    rows, keys = (max(size // oversize, 16) for size in (TILE.rows, TILE.keys))
    tiles = triton.cdiv(max(spans.lengths), rows)
    _attend_patches[(len(spans.lengths) * tiles, heads)](
        qkv,
        out,
        spans.starts,
        tiles,
        SCALE=dim**-0.5 * math.log2(math.e),
        HEADS=heads,
        DIM=dim,
        FRONT=front,
        REST=rest,
        BLOCK_ROWS=rows,
        BLOCK_KEYS=keys,
        num_warps=TILE.warps,
        num_stages=TILE.stages,
        maxnreg=MAX_REGISTERS,
    )
    return out
