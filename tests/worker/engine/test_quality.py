"""The quality benchmark passes a sound engine, and names the scenarios that a fault reaches."""

import math

import numpy as np
import pytest
import torch

from benchmarks.quality.__main__ import main
from benchmarks.quality.metrics import compare
from benchmarks.quantisers import LAYOUTS, quantise
from radixq_worker.engine.kv_cache import shared_prefixes
from radixq_worker.engine.plan import CachedPrefix
from radixq_worker.engine.scheduling import step
from radixq_worker.engine.scheduling.sequence import Sequence
from radixq_worker.kernels import pytorch
from tests.support.engines import overlapped


@pytest.fixture
def replace_kernel(monkeypatch):
    def replace(name, kernel):
        target = f"radixq_worker.kernels.numba.NumbaKernels.{name}"
        monkeypatch.setattr(target, staticmethod(kernel))

    return replace


@pytest.fixture
def benchmark_on(tiny_model):
    def run(*flags, model=None):
        sizes = ["--tokens", "256", "--passage-tokens", "32"]
        main([str(model or tiny_model("llama")), "--device", "cpu", *sizes, *map(str, flags)])

    return run


def test_the_figures_of_two_known_distributions():
    reference, candidate = torch.tensor([[[0.6, 0.4], [0.9, 0.1]], [[0.2, 0.8], [0.9, 0.1]]]).log()
    kl, top1, perplexity = compare([reference], [candidate + 3], [[0, 1]])
    assert kl == pytest.approx((0.6 * math.log(3) + 0.4 * math.log(0.5)) / 2)
    assert (top1, perplexity) == (0.5, pytest.approx((0.2 * 0.1) ** -0.5))


@pytest.mark.parametrize(("dtype", "model"), [("bfloat16", "llama"), ("float16", "idefics3")])
def test_a_sound_engine_passes(benchmark_on, tiny_model, dtype, model, capsys, monkeypatch):
    monkeypatch.setattr(shared_prefixes, "MIN_GROUP_SAVING", 100)
    monkeypatch.setattr(shared_prefixes, "MIN_STEP_SAVING", 100)
    with overlapped(dtype == "float16"):
        benchmark_on("--dtype", dtype, model=tiny_model(model))
    rows = [line.split() for line in capsys.readouterr().out.splitlines()[-5:]]
    assert {name: int(cascade_steps) for name, *_, cascade_steps in rows} == {
        "prefill": 0,
        "decode": 0,
        "decode-single": 0,
        "cached-prefill": 0,
        "cached-decode": 32,
    }


def test_a_broken_kernel_for_one_row_fails(benchmark_on, replace_kernel):
    def attention(queries, cache, batch, scoring, real=pytorch.attention):
        return real(queries * (1.05 if len(queries) == 1 else 1), cache, batch, scoring)

    replace_kernel("attention", attention)
    with pytest.raises(SystemExit, match=r"in: decode-single$"):
        benchmark_on("--scenarios", "prefill", "decode", "decode-single")


def test_float32_may_not_round_to_16_bits(benchmark_on, replace_kernel):
    benchmark_on("--dtype", "float32", "--scenarios", "decode")
    replace_kernel("attention", lambda *args: pytorch.attention(*args).half().float())
    with pytest.raises(SystemExit, match=r"in: decode$"):
        benchmark_on("--dtype", "float32", "--scenarios", "decode")


def test_an_overflow_fails(benchmark_on, replace_kernel):
    replace_kernel("attention", lambda queries, *_: queries * math.inf)
    with pytest.raises(SystemExit, match=r"in: prefill, decode$"):
        benchmark_on("--dtype", "float16", "--scenarios", "prefill", "decode")


def test_a_cache_that_returns_one_wrong_slot_fails(benchmark_on, monkeypatch):
    def first_slot_twice(start, slots):
        return CachedPrefix(start, np.concatenate([slots[:-1], slots[:1]]))

    monkeypatch.setattr(step, "CachedPrefix", first_slot_twice)
    with pytest.raises(SystemExit, match=r"in: cached-prefill, cached-decode$"):
        benchmark_on("--scenarios", "prefill", "cached-prefill", "cached-decode")


def test_a_cache_that_never_hits_fails(benchmark_on, monkeypatch):
    monkeypatch.setattr(Sequence, "num_reusable", 0)
    with pytest.raises(SystemExit, match=r"supplied \[0\] tokens instead of 32"):
        benchmark_on("--scenarios", "cached-prefill")


def test_a_quantised_model_is_compared_with_a_separate_reference(
    benchmark_on, tiny_model, tmp_path, capsys
):
    def divergence(model, *flags):
        benchmark_on("--scenarios", "prefill", *flags, model=model)
        return float(capsys.readouterr().out.splitlines()[-1].split()[1])

    original = tiny_model("llama")
    packed, rounded = quantise(original, LAYOUTS["awq"], tmp_path)
    loss = divergence(packed, "--baseline", rounded, "--reference", original)
    assert divergence(original, "--quantise", "awq", "--reference", original) == loss
    assert divergence(original, "--quantise", "awq") < loss / 10


@pytest.mark.parametrize("flags", ["--quantise fp8", "--quantise fp8-blocks", "--quantization fp8"])
def test_rounded_activations_are_held_to_a_simulation(benchmark_on, replace_kernel, flags):
    def coarser(x, *rest, real=pytorch.fp8_linear, **options):
        return real(x.to(torch.float8_e5m2).to(x.dtype), *rest, **options)

    replace_kernel("has_fp8", lambda: True)
    benchmark_on("--scenarios", "prefill", *flags.split())
    replace_kernel("fp8_linear", coarser)
    with pytest.raises(SystemExit, match=r"in: prefill$"):
        benchmark_on("--scenarios", "prefill", *flags.split())


def test_an_fp8_cache_is_held_to_a_simulation(benchmark_on, capsys):
    benchmark_on("--scenarios", "prefill", "cached-decode", "--kv-cache-dtype", "fp8")
    ratios = [float(line.split()[-2]) for line in capsys.readouterr().out.splitlines()[-2:]]
    assert min(ratios) > 0.8  # or the cache was not rounded


def test_a_text_that_is_too_short_is_refused(benchmark_on, tmp_path):
    (tmp_path / "short.txt").write_text("Too short.")
    with pytest.raises(SystemExit, match="has 10 tokens, and 289 are needed"):
        benchmark_on("--text", tmp_path / "short.txt")
