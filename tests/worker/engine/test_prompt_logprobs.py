"""A prompt's logprobs equal transformers', however it is chunked, cached or crowded."""

import pytest
import torch
from msgspec.structs import replace

from radixq_worker.engine.protocol import NO_TOKEN
from radixq_worker.engine.runner.logprobs import ROWS_PER_PASS
from tests.support.engines import (
    Reference,
    generate,
    make_engine,
    overlapped,
    random_tokens,
    request,
)


@pytest.fixture(scope="module")
def reference(tiny_model):
    return Reference(tiny_model("llama"))


def scored(prompt, start=1, max_tokens=0):
    return replace(request(prompt, max_tokens, top_logprobs=2), scores_from=start)


def assert_scores(asked, result, reference):
    prompt, start = asked.token_ids, asked.scores_from
    expected, scores = reference.logprobs(prompt[:start], prompt[start:]), result.tokens[0].scores
    chosen = expected[range(len(expected)), prompt[start:]]
    torch.testing.assert_close(torch.tensor([s.chosen for s in scores]), chosen, atol=1e-4, rtol=0)
    assert [s.top_ids for s in scores] == expected.topk(2).indices.tolist()
    assert all(token.scores is None for token in result.tokens[1:])


@pytest.mark.parametrize("in_order", [True, False], ids=["in order", "overlapped"])
@pytest.mark.parametrize(
    "limits",
    [{}, {"max_batch_tokens": 7}, {"max_batch_tokens": 32, "kv_cache_tokens": 130}],
    ids=["whole", "chunked", "crowded"],
)
def test_scores_cold_and_cached(tiny_model, reference, limits, in_order):
    engine, prompt = make_engine(tiny_model("llama"), **limits), random_tokens(50, 0)
    free = [request(random_tokens(20, seed), 60) for seed in (1, 2)]
    asked = [scored(prompt), scored(prompt, 49), scored(prompt, 20, 40), scored(prompt[:2])]
    asked.append(scored(random_tokens(85, 3)))
    for _cold_then_cached in range(2):
        with overlapped(not in_order):
            results = generate(engine, free + asked)[len(free) :]
        for each, result in zip(asked, results, strict=True):
            assert_scores(each, result, reference)
    assert bool(engine.scheduler.preemptions) == ("kv_cache_tokens" in limits)


def test_fifty_two_way_choices_reuse_all_that_they_do_not_score(tiny_model, reference):
    engine, prompt = make_engine(tiny_model("llama")), random_tokens(200, 0)
    asked = [
        scored([*prompt, 20 + question, answer], 201)
        for question in range(50)
        for answer in (30, 31)
    ]
    generate(engine, [request(prompt, 0)])
    for _ in range(2):
        results = generate(engine, asked)
        assert {result.cached_tokens for result in results} == {200}
        for each, result in list(zip(asked, results, strict=True))[::9]:
            assert_scores(each, result, reference)


def test_a_prompt_that_fills_the_context_is_scored_in_slices(tiny_model, reference, monkeypatch):
    engine = make_engine(tiny_model("llama"), kv_cache_tokens=2048, max_batch_tokens=2048)
    rows, logits = [], engine.runner.model.logits
    monkeypatch.setattr(engine.runner.model, "logits", lambda x: rows.append(len(x)) or logits(x))
    asked = scored(random_tokens(2048, 0))
    [result] = generate(engine, [asked])
    assert (result.token_ids, result.tokens[0].finish_reason) == ([NO_TOKEN], "length")
    assert max(rows) == ROWS_PER_PASS
    assert_scores(asked, result, reference)
