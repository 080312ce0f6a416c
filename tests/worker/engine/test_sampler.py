"""Sampling options, through a whole engine."""

from collections import Counter

import pytest
import torch

from radixq_worker.engine.runner.transfer import Download
from tests.support.engines import Reference, generate, make_engine, random_tokens, request
from tests.support.tiny_models import VOCAB_SIZE

PROMPT = random_tokens(20, 0)


@pytest.fixture(scope="module")
def engine(tiny_model):
    return make_engine(tiny_model("llama"))


def tokens(engine, max_tokens=30, **options):
    return generate(engine, [request(PROMPT, max_tokens, **options)])[0].token_ids


def test_a_seed_gives_the_same_tokens_in_any_company(tiny_model, engine, monkeypatch):
    options = {"temperature": 1, "top_p": 0.9, "frequency_penalty": 1, "repetition_penalty": 1.3}
    alone = tokens(engine, 60, seed=7, **options)
    assert alone != tokens(engine, 60, seed=8, **options)

    monkeypatch.setattr(Download, "is_ready", lambda _: False)
    crowded = make_engine(tiny_model("llama"), kv_cache_tokens=200, max_batch_tokens=9)
    others = [request(random_tokens(20, seed), 60, temperature=1) for seed in (1, 2, 3)]
    results = generate(crowded, [*others, request(PROMPT, 60, seed=7, **options)])
    assert crowded.scheduler.preemptions > 0
    assert results[-1].token_ids == alone


def test_choices_follow_the_models_distribution(tiny_model, engine):
    draws = 3000
    results = generate(engine, [request(PROMPT, 1, n=draws, temperature=0.5)])
    seen = torch.tensor([r.token_ids[0] for r in results]).bincount(minlength=VOCAB_SIZE) / draws
    expected = (Reference(tiny_model("llama")).logprobs(PROMPT, [0])[0] / 0.5).softmax(-1)
    assert ((seen - expected).abs() < 5 * (expected / draws).sqrt() + 1 / draws).all()


def test_each_position_has_its_own_noise(engine):
    two_tokens = tokens(engine, 200, temperature=2, logit_bias={30: 100, 31: 100})
    assert min(Counter(two_tokens)[30], Counter(two_tokens)[31]) > 50


@pytest.mark.parametrize(
    "options",
    [{"temperature": 1e-7}, {"top_p": 1e-6}, {"top_p": 0}, {"top_k": 1}, {"min_p": 1}],
    ids=str,
)
def test_extremes_are_greedy(engine, options):
    assert tokens(engine, **{"temperature": 1} | options) == tokens(engine)


def test_repetition_penalty_equals_transformers(tiny_model, engine):
    inputs = {"input_ids": torch.tensor([PROMPT])}
    reference = Reference(tiny_model("llama"))
    expected = reference.generate(inputs, 60, repetition_penalty=1.5, eos_token_id=None)
    assert tokens(engine, 60, repetition_penalty=1.5) == expected != tokens(engine, 60)


@pytest.mark.parametrize(("frequency", "presence"), [(0.4, 0), (0, 1.5), (-0.3, 1)])
def test_penalties_and_bias_follow_openais_formula(engine, frequency, presence):
    bias = {30: 4.0, 31: 3.5, 32: -2.0}
    options = {"frequency_penalty": frequency, "presence_penalty": presence, "logit_bias": bias}
    bystander = request(PROMPT, 60)
    plain, result = generate(
        engine, [bystander, request(PROMPT, 60, top_logprobs=VOCAB_SIZE, **options)]
    )
    counts = torch.zeros(VOCAB_SIZE)
    for token, scores in zip(result.token_ids, result.logprobs, strict=True):
        scores[list(bias)] += torch.tensor(list(bias.values()))
        assert token == (scores - frequency * counts - presence * (counts > 0)).argmax()
        counts[token] += 1
    assert result.token_ids != tokens(engine, 60, logit_bias=bias)
    assert plain.token_ids == tokens(engine, 60)


def test_min_tokens_holds_off_the_stop_token(engine):
    assert tokens(engine, stop=[30], logit_bias={30: 100}) == [30]
    assert tokens(engine, stop=[30], logit_bias={30: 100}, min_tokens=5).index(30) == 5
