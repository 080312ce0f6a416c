"""The deterministic kernels are right, and give a token the same bits in any batch."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from radixq_worker.kernels import Activation, AttentionParams, pytorch
from tests.worker.kernels.conftest import DTYPES
from tests.worker.kernels.test_attention import ints, make_batch, make_cache, widened
from tests.worker.kernels.test_linear import upcast


@pytest.fixture
def kernels(triton_kernels):
    from radixq_worker.kernels import deterministic

    return deterministic


def operands(kind, rows, outputs, inputs, dtype):
    """`x` and `weight`, then what is fused into their product."""
    x, weight = torch.randn(rows, inputs), torch.randn(outputs, inputs) / inputs**0.5
    fused = {"add_to": torch.randn(rows, outputs, dtype=dtype)}
    if kind != "residual":
        fused = {"bias": torch.randn(outputs, dtype=dtype), "activation": Activation(kind)}
    return x.to(dtype), weight.to(dtype), fused


@pytest.mark.parametrize("dtype", DTYPES[1:], ids=str)
@pytest.mark.parametrize("kind", ["residual", "swiglu", "gelu"])
def test_the_product_with_each_tile(kernels, dtype, assert_close, kind):
    for tile in kernels.matmul.TILES:
        x, weight, fused = operands(kind, 35, 70, 136, dtype)
        wide = {name: upcast(value) for name, value in fused.items()}
        expected = pytorch.linear(x.float(), weight.float(), **wide)
        assert_close(kernels.matmul.product(x, weight, tile.fitted(99 << 10), **fused), expected)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", DTYPES[1:], ids=str)
@pytest.mark.parametrize("kind", ["residual", "swiglu", "gelu"])
@pytest.mark.parametrize("inputs", [96, 4096])
def test_every_tile_of_a_product_gives_the_same_bits(kernels, dtype, monkeypatch, inputs, kind):
    x, weight, fused = operands(kind, 700, 6144, inputs, dtype)

    def product(rows):
        own = {"add_to": fused["add_to"][rows].clone()} if kind == "residual" else fused
        return kernels.linear(x[rows], weight, **own)

    expected = product(slice(None))
    for tile in kernels.matmul.TILES:
        monkeypatch.setattr(kernels.matmul, "choose_tile", lambda *_, tile=tile: tile)
        for rows in (slice(None), slice(5, 6), slice(301, 450)):
            assert torch.equal(product(rows), expected[rows]), tile


@pytest.mark.parametrize("params", [{}, {"window": 70, "cap": 3.0}], ids=str)
def test_attention_is_the_same_decoded_or_in_any_chunk(
    kernels, dtype, assert_close, interpret_only_in, monkeypatch, params
):
    interpret_only_in(torch.float32)
    # The interpreter multiplies in BLAS, where a row's result depends on its place in the tile.
    monkeypatch.setattr(np, "matmul", partial(np.einsum, "ik,kj"))
    params, whole = AttentionParams(1 / 4, **params), make_batch([], [(100, 140)])
    cache, queries = make_cache(whole, (3, 1, 16), dtype), torch.randn(40, 3, 16, dtype=dtype)
    expected = pytorch.attention(queries.float(), widened(cache), whole, params)
    if params.window:  # these slots may have been freed
        cache.values[whole.slot_table[0, : 101 - params.window]] = torch.nan
    at_once = kernels.attention(queries, cache, whole, params)
    assert_close(at_once, expected)

    # Three decodes, two chunks, and the padding of a CUDA graph.
    tokens = [0, 28, 39, *range(1, 4), *range(17, 35), 0, 0]
    starts, positions = ints([3, 6, 24, 24]), whole.positions[tokens]
    pieces = replace(whole, positions=positions, max_decodes=5, chunk_starts=starts, memo={})
    actual = kernels.attention(queries[tokens], cache, pieces, params)
    assert torch.equal(actual[:24], at_once[tokens[:24]])


@pytest.mark.parametrize(("vocab", "count"), [(7, 9), (300, 0), (9001, 4)])
def test_top_logprobs_rank_ties_by_id(kernels, dtype, interpret_only_in, vocab, count):
    interpret_only_in(torch.float16)
    logits, tokens = torch.randn(2, vocab).round().to(dtype), ints([3, 4])
    logits[:, ::3] = -torch.inf
    chosen, top_ids, top = kernels.top_logprobs(logits, tokens, count)
    expected_chosen, _, expected_top = pytorch.top_logprobs(logits, tokens, count)
    torch.testing.assert_close((chosen, top), (expected_chosen, expected_top))
    assert top_ids.tolist() == logits.argsort(descending=True, stable=True)[:, :count].tolist()
