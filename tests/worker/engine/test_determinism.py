"""With `--deterministic`, a request gets the same bits however the engine comes to compute it."""

from unittest import mock

import pytest
import transformers
from msgspec.structs import replace

from radixq_shared.errors import CommandError
from radixq_shared.jobs import Regex
from radixq_worker.inputs.grammar import grammar_for
from radixq_worker.text.reply_format import ReplyFormat
from tests.support.engines import generate, make_engine, random_tokens, recorded_plans, request
from tests.support.pooling_models import save_embedder
from tests.support.tiny_models import CONFIGS, DECODER, EOS, save_model
from tests.worker.engine.test_gpu import compare, gpu_engine, nothing_compiled

# Wide enough for the products to use every tile. The odd vocabulary misaligns rows of logits.
WIDE = DECODER | {"vocab_size": 20_001, "hidden_size": 1024, "intermediate_size": 2816}
WIDE |= {"num_attention_heads": 16, "head_dim": 128, "max_position_embeddings": 4096}
MODELS = {
    "wide": lambda: transformers.Qwen3Config(**WIDE),
    "windowed": lambda: transformers.Qwen2Config(
        **DECODER, use_sliding_window=True, sliding_window=150, max_window_layers=1
    ),
    "gpt_bigcode": CONFIGS["gpt_bigcode"],
    "cohere-plus": CONFIGS["cohere-plus"],
}
SAMPLINGS = [
    {"top_logprobs": 0},
    {"top_logprobs": 5, "temperature": 1, "top_p": 0.9},
    {"top_logprobs": 20, "temperature": 0.8, "top_k": 40, "frequency_penalty": 0.5},
]
DOCUMENT = random_tokens(600, 0)
PROMPTS = [random_tokens(length, length) for length in (1, 63, 130, 900)]
PROMPTS += [DOCUMENT + random_tokens(3 + i, i) for i in range(8)]
REQUESTS = [request(p, 40 + i, seed=i, **SAMPLINGS[i % 3]) for i, p in enumerate(PROMPTS)]
REQUESTS[2] = replace(REQUESTS[2], scores_from=1)
OTHERS = [request(random_tokens(5 + i % 40, i), 1 + i // 6) for i in range(230)]


def answers(results):
    return [[(t.token_id, t.logprobs, t.scores) for t in result.tokens] for result in results]


def alone(engine, requests):
    results = []
    for each in requests:
        engine.clear_caches()
        results += generate(engine, [each])
    return answers(results)


def after_a_failover(engine, expected, count=20):
    """The first tokens of each answer come from a checkpoint, and are prefilled."""
    requests = [
        replace(each, resumed={0: [token for token, *_ in answer[:count]]}, scores_from=None)
        for each, answer in zip(REQUESTS, expected, strict=True)
    ]
    rest = answers(generate(engine, requests))
    return [answer[:count] + more for answer, more in zip(expected, rest, strict=True)]


def ways_that_differ(folder, dtype, **settings):
    """For each way of running the requests, whether any bit differs from running each alone."""
    # Windowed layers get a part of these slots, which must still hold every prompt's end.
    engine = gpu_engine(folder, dtype, max_running=256, kv_cache_tokens=100_000, **settings)
    with nothing_compiled():
        expected = alone(engine, REQUESTS)
        engine.clear_caches()
        ways = {"in a batch": answers(generate(engine, REQUESTS + OTHERS))[: len(REQUESTS)]}
        cached = [generate(engine, [each])[0] for each in REQUESTS]
        assert cached[3].cached_tokens == 899
        ways["cached"] = answers(cached)
        engine.clear_caches()
        ways["after a failover"] = after_a_failover(engine, expected)

    # This engine also has other sizes of slot table and pool, and no CUDA graphs.
    settings |= {"max_running": 12, "max_batch_tokens": 37, "context_length": 950}
    with mock.patch("radixq_worker.engine.runner.model_runner.CudaGraphs", return_value=None):
        small = gpu_engine(folder, dtype, kv_cache_tokens=950, **settings)
    ways["in small chunks"] = alone(small, REQUESTS)
    small.clear_caches()
    preemptions = small.scheduler.preemptions
    ways["preempted"] = answers(generate(small, REQUESTS))
    assert small.scheduler.preemptions > preemptions
    return {name: actual != expected for name, actual in ways.items()}


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("name", "dtype", "cache"),
    [
        *((name, "bfloat16", "auto") for name in MODELS),
        ("wide", "float16", "auto"),
        ("wide", "bfloat16", "fp8"),
    ],
)
def test_every_way_of_running_a_request_gives_the_same_bits(tmp_path, name, dtype, cache):
    folder = save_model(MODELS[name](), tmp_path)
    differs = ways_that_differ(folder, dtype, kv_cache_dtype=cache, deterministic=True)
    assert not any(differs.values()), differs


@pytest.mark.gpu
def test_without_the_flag_every_way_differs(tmp_path):
    differs = ways_that_differ(save_model(MODELS["wide"](), tmp_path), "bfloat16")
    assert all(differs.values()), differs


@pytest.mark.gpu
def test_jumping_forward_changes_no_token(tiny_model):
    folder, pattern = tiny_model("llama"), Regex(r"([a-z]{9} is followed by \d{9}; ){8}", "regex")
    options = {"stop": [EOS], "temperature": 1, "frequency_penalty": 0.1}
    grammar = grammar_for(pattern, None, ReplyFormat(), {})
    free = [request(random_tokens(30, i), 300, seed=i, **options) for i in range(40)]
    requests = [replace(each, grammar=grammar) for each in free]
    engine = gpu_engine(folder, "bfloat16", tokenizer=folder, maskers=0, deterministic=True)
    with recorded_plans(engine) as plans:
        jumping = answers(generate(engine, requests))
    assert any(plan.forced for plan in plans)
    engine.clear_caches()
    stepping = generate(engine, [replace(each, jump_forward=False) for each in requests])
    assert jumping == answers(stepping)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["windowed", "gpt_bigcode"])
def test_the_logprobs_agree_with_transformers(tmp_path, name):
    config = MODELS[name]()
    folder = save_model(config, tmp_path)
    engine = gpu_engine(folder, "bfloat16", max_batch_tokens=300, deterministic=True)
    results = generate(engine, [request(p, 30, top_logprobs=config.vocab_size) for p in PROMPTS])
    compare(folder, "bfloat16", [(p, r, None) for p, r in zip(PROMPTS, results, strict=True)])


@pytest.mark.parametrize(
    ("name", "settings", "reason"),
    [
        ("llama", {}, "a CPU"),
        ("qwen3_moe", {}, "a mixture of experts"),
        ("idefics3", {}, "a model that takes images"),
        ("llama", {"quantization": "fp8"}, "quantised weights"),
        pytest.param("llama", {"device": "cuda"}, "float32", marks=pytest.mark.gpu),
    ],
)
def test_what_is_not_covered_is_refused_at_start(tiny_model, name, settings, reason):
    with pytest.raises(CommandError, match=f"^--deterministic does not work with {reason}.$"):
        make_engine(tiny_model(name), deterministic=True, **settings)


def test_mean_pooling_is_refused_at_start(tiny_model, tmp_path):
    with pytest.raises(CommandError, match="does not work with mean pooling"):
        make_engine(save_embedder(tiny_model("llama"), tmp_path, "mean"), deterministic=True)
