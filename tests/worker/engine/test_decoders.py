"""Scheduling, caching and long contexts change no logit: tiny decoders against transformers."""

import json
import pickle
import shutil

import pytest
import torch

from radixq_worker.engine.runner.transfer import Download
from tests.support.comparisons import TOLERANCE, scored, worst_error
from tests.support.engines import (
    Reference,
    generate,
    make_engine,
    random_tokens,
    recorded_plans,
    request,
)


@pytest.fixture(params=[False, True], ids=["in turn", "overlapped"])
def overlap(request, monkeypatch):
    """As on a GPU, where a step is scheduled before the last one's tokens are read."""
    monkeypatch.setattr(Download, "is_ready", lambda _: not request.param)


def test_twelve_long_requests_with_room_for_three(tiny_model, overlap):
    engine = make_engine(tiny_model("llama"), kv_cache_tokens=300, max_batch_tokens=64)
    requests = [scored(random_tokens(30, seed), 70) for seed in range(12)]
    results = generate(engine, requests)
    assert engine.scheduler.preemptions > 0
    assert [len(result.token_ids) for result in results] == [70] * 12
    assert worst_error(Reference(tiny_model("llama")), requests, results) < TOLERANCE


@pytest.mark.parametrize("max_batch_tokens", [4096, 300])
def test_sixteen_cold_requests_compute_their_prefix_once(tiny_model, overlap, max_batch_tokens):
    engine = make_engine(tiny_model("llama"), max_batch_tokens=max_batch_tokens)
    requests = [scored([*random_tokens(1000, 0), 16 + i, 40, 41], 2) for i in range(16)]
    with recorded_plans(engine) as plans:
        results = generate(engine, requests)
    assert sum(len(plan.token_ids) for plan in plans) == 1000 + 16 * (3 + 1)
    assert [result.cached_tokens for result in results] == [0] + [1000] * 15
    assert worst_error(Reference(tiny_model("llama")), requests, results) < TOLERANCE


def test_a_follow_up_reuses_the_answer_and_a_stop_token_ends_it(tiny_model, overlap):
    engine, prompt = make_engine(tiny_model("llama")), random_tokens(20, 0)
    [free] = generate(engine, [request(prompt, 12, tenant="another")])
    stop = free.token_ids[5]
    [first] = generate(engine, [request(prompt, 12, stop=[stop])])
    assert first.token_ids == free.token_ids[: free.token_ids.index(stop) + 1]
    assert (first.tokens[-1].finish_reason, free.tokens[-1].finish_reason) == ("stop", "length")
    assert first.cached_tokens == 0  # tenants share nothing

    follow_up = [scored([*prompt, *first.token_ids, 50, 51])]
    results = generate(engine, follow_up)
    assert results[0].cached_tokens >= len(prompt) + len(first.token_ids) - 1
    assert worst_error(Reference(tiny_model("llama")), follow_up, results) < TOLERANCE


def test_a_runner_needs_nothing_but_copies_of_its_plans(tiny_model, overlap, monkeypatch):
    def through_pickle(call):
        return lambda data: call(pickle.loads(pickle.dumps(data)))

    folder = tiny_model("qwen2")
    engine = make_engine(folder, kv_cache_tokens=200, max_batch_tokens=32)
    monkeypatch.setattr(engine.runner, "forward", through_pickle(engine.runner.forward))
    requests = [scored([*random_tokens(40, 0), 16 + i], 50) for i in range(6)]
    results = generate(engine, requests)
    assert (engine.scheduler.preemptions > 0, results[-1].cached_tokens) == (True, 40)
    assert worst_error(Reference(folder), requests, results) < TOLERANCE


def test_every_table_is_sized_by_model_max_length(tiny_model, tmp_path):
    folder = shutil.copytree(tiny_model("llama"), tmp_path / "long")
    config = json.loads((folder / "config.json").read_text())
    config |= {"max_position_embeddings": 8192, "model_max_length": 131_072}
    (folder / "config.json").write_text(json.dumps(config))
    engine = make_engine(folder, kv_cache_tokens=9000)
    assert engine.capacity.context_length == 131_072
    requests = [scored(random_tokens(8190, 0), 6)]
    assert worst_error(Reference(folder), requests, generate(engine, requests)) < TOLERANCE


@pytest.mark.parametrize(
    ("family", "flag", "length"),
    [
        ("llama-linear", None, 8192),
        ("llama-llama3", None, 2048),
        ("llama", 2100, 2100),
        ("gpt_bigcode", None, 2048),
    ],
)
def test_a_sequence_can_fill_the_context(tiny_model, family, flag, length):
    engine = make_engine(tiny_model(family), context_length=flag, kv_cache_tokens=length)
    assert engine.capacity.context_length == length
    [result] = generate(engine, [request(random_tokens(length - 3, 0), 3)])
    assert [token.finish_reason for token in result.tokens] == [None, None, "length"]


def test_dummy_weights_are_the_same_in_every_engine(tiny_model, tmp_path):
    shutil.copy(tiny_model("idefics3") / "config.json", tmp_path)
    engines = [make_engine(tmp_path, load_format="dummy") for _ in range(2)]
    first, second = (generate(engine, [scored([20, 21])])[0].logprobs for engine in engines)
    assert torch.equal(first, second)
    assert first.std() > 0.01
