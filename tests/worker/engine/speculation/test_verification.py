"""Drafts change no answer: real tiny models in float32, with speculation and without."""

from contextlib import nullcontext

import pytest
from msgspec.structs import replace

from radixq_shared.jobs import Regex
from radixq_worker.inputs.grammar import grammar_for
from radixq_worker.inputs.prompts import PromptEncoder
from radixq_worker.models.loading.model_config import ModelConfig
from radixq_worker.text.reply_format import ReplyFormat
from tests.support.chats import Chat, picture
from tests.support.drafts import (
    DEVICES,
    assert_drafts_change_nothing,
    assert_same_answers,
    draft_counts,
    with_predictions,
)
from tests.support.engines import (
    encode_chat,
    generate,
    make_engine,
    overlapped,
    random_tokens,
    recorded_plans,
    request,
    with_eager_graphs,
)
from tests.support.recurrent_models import save_hybrid
from tests.support.tiny_models import EOS
from tests.worker.engine.test_gpu import gpu_engine, nothing_compiled

SAMPLING = [
    {},
    {"temperature": 1, "top_logprobs": 3},
    {"temperature": 0.7, "top_k": 20, "top_p": 0.9, "min_p": 0.02, "n": 2},
    {"frequency_penalty": 0.4, "logit_bias": {40: 5, 41: 5, 42: 5}, "top_logprobs": 0},
    {"temperature": 1, "repetition_penalty": 1.5, "presence_penalty": 0.7, "logit_bias": {50: 4}},
    {"temperature": 1, "min_tokens": 19, "stop": [30], "logit_bias": {30: 6}},
]
REQUESTS = [
    request(random_tokens(5 + 7 * i, i), 50, seed=i, **options)
    for i, options in enumerate(SAMPLING)
]


def engines(folder, device="cpu", **settings):
    common = {"tokenizer": folder, "device": device, "max_running": 8, "maskers": 0} | settings
    speculating = make_engine(folder, **{"speculate": "ngram", "draft_tokens": 4} | common)
    return speculating, make_engine(folder, tokenizer=folder)


@pytest.fixture(scope="module", params=DEVICES)
def llamas(tiny_model, request):
    return engines(tiny_model("llama"), request.param)


@pytest.mark.parametrize("overlap", [False, True])
def test_every_sampling_option(llamas, overlap):
    speculating, plain = llamas
    speculating.clear_caches()
    with (
        overlapped(overlap),
        nothing_compiled() if speculating.runner.is_asynchronous else nullcontext(),
    ):
        assert_drafts_change_nothing(speculating, plain, REQUESTS)


@pytest.mark.parametrize("index", range(len(REQUESTS)))
def test_a_lone_request_whose_steps_overlap(llamas, index):
    """In a batch, one request that cannot overlap keeps the others from it."""
    speculating, plain = llamas
    speculating.clear_caches()
    expected = generate(plain, [alone := REQUESTS[index]])
    with overlapped(), recorded_plans(speculating) as plans:
        results = generate(speculating, with_predictions([alone], expected))
    assert_same_answers(results, expected)
    assert any(plan.max_shift for plan in plans) or alone.sampling.min_tokens


@pytest.mark.parametrize("min_tokens", range(7, 12))
def test_an_answer_may_stop_as_soon_as_drafts_take_it_past_min_tokens(llamas, min_tokens):
    eager = request([20], 30, stop=[30], min_tokens=min_tokens, logit_bias={30: 100, 40: 50})
    with overlapped():
        [result] = generate(llamas[0], [replace(eager, prediction=[40] * 30)])
    assert result.token_ids == [40] * min_tokens + [30]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("family", ["mistral", "qwen2", "qwen3_moe", "deepseek_v3"])
def test_windows_experts_and_latents_under_preemption(tiny_model, family, device):
    speculating, plain = engines(tiny_model(family), device, kv_cache_tokens=130)
    with overlapped():
        assert_drafts_change_nothing(speculating, plain, REQUESTS)
    assert speculating.scheduler.preemptions


@pytest.mark.parametrize("device", DEVICES)
def test_recurrent_state_is_rolled_back(tmp_path, device):
    speculating, plain = engines(save_hybrid("qwen3_5_text", tmp_path), device)
    with overlapped():
        assert_drafts_change_nothing(speculating, plain, REQUESTS)
        # The next turns go on from the snapshots that those answers left.
        answers = generate(plain, REQUESTS[:2])
        turns = zip(REQUESTS, answers, strict=False)
        longer = [replace(r, token_ids=[*r.token_ids, *a.token_ids, 20]) for r, a in turns]
        results = generate(speculating, longer)
    assert_same_answers(results, generate(plain, longer))
    assert all(result.cached_tokens >= 50 for result in results)


@pytest.mark.parametrize("rows", [1, 8])
def test_cuda_graphs_hold_more_tokens_than_there_are_rows(tiny_model, rows):
    speculating, plain = engines(tiny_model("llama"), max_running=rows, max_batch_tokens=64)
    with overlapped():
        assert_drafts_change_nothing(with_eager_graphs(speculating), plain, REQUESTS)


@pytest.mark.parametrize("device", DEVICES)
def test_images(tiny_model, device):
    folder = tiny_model("idefics3")
    encoder = PromptEncoder(ModelConfig.read(folder), folder, None)
    prompts = [encode_chat(encoder, Chat([[picture(n), "What?"]])) for n in ("stop", "receipt")]
    requests = [request(p.token_ids, 60, p.images, temperature=1) for p in prompts]
    with overlapped():
        assert_drafts_change_nothing(*engines(folder, device), requests)


def constrained_requests():
    pattern = Regex(r"([a-f]{9} is followed by \d{3,9}; ){3}", "regex")
    grammar = grammar_for(pattern, None, ReplyFormat(), {})
    options = [{}, {"temperature": 1, "top_k": 3}, {"temperature": 1, "frequency_penalty": 0.5}]
    free = [request([20, 21 + i], 120, stop=[EOS], seed=i, **o) for i, o in enumerate(options)]
    return [replace(r, grammar=grammar, jump_forward=j) for r in free for j in (False, True)]


@pytest.mark.parametrize("overlap", [False, True])
def test_grammars(llamas, overlap):
    speculating, plain = llamas
    speculating.clear_caches()
    with overlapped(overlap):
        assert_drafts_change_nothing(speculating, plain, constrained_requests() + REQUESTS[:2])


@pytest.mark.parametrize("neighbours", [0, 1])
def test_drafts_that_a_jump_passes_over_shift_nothing(llamas, neighbours):
    """Without a neighbour, their step samples no row at all."""
    speculating, plain = llamas
    requests = [constrained_requests()[3], *[replace(REQUESTS[1], max_tokens=99)] * neighbours]
    expected = generate(plain, requests)
    with overlapped():
        results = generate(speculating, with_predictions(requests, expected))
    assert_same_answers(results, expected)
    assert draft_counts(results[:1]).accepted


def test_grammars_in_a_mask_process_whose_masks_are_far_apart(tiny_model):
    speculating, plain = engines(tiny_model("llama"), maskers=1, max_running=100)
    with overlapped():
        assert_drafts_change_nothing(speculating, plain, constrained_requests()[2:4])


def test_a_jump_that_ends_an_answer_leaves_no_draft_in_the_cache(llamas):
    """The drafts for the positions of the forced tokens were launched before the jump was known."""
    speculating, plain = llamas
    grammar = grammar_for(Regex("[ab] is all", "regex"), None, ReplyFormat(), {})
    first = replace(request([20, 21], 20, stop=[EOS]), grammar=grammar, prediction=[99] * 9)
    speculating.clear_caches()
    with overlapped(), recorded_plans(speculating) as plans:
        [answer] = generate(speculating, [first])
    assert plans[1].num_drafts
    turn = [request([20, 21, *answer.token_ids, 30], top_logprobs=3)]
    assert_same_answers(generate(speculating, turn), generate(plain, turn))


def test_a_resumed_answer_goes_on_the_same(llamas):
    speculating, plain = llamas
    [expected] = generate(plain, REQUESTS[4:5])
    [predicting] = with_predictions(REQUESTS[4:5], [expected])
    [rest] = generate(speculating, [replace(predicting, resumed={0: expected.token_ids[:11]})])
    assert rest.token_ids == expected.token_ids[11:]
    assert draft_counts([rest]).accepted


@pytest.mark.gpu
@pytest.mark.parametrize("draft_tokens", [5, None])
def test_deterministic_answers_keep_every_bit(tiny_model, draft_tokens):
    options = {"deterministic": True, "speculate": "ngram", "draft_tokens": draft_tokens}
    speculating = gpu_engine(tiny_model("llama"), "bfloat16", max_running=8, **options)
    plain = gpu_engine(tiny_model("llama"), "bfloat16", max_running=8, deterministic=True)
    expected = generate(plain, REQUESTS)
    with nothing_compiled():
        results = generate(speculating, with_predictions(REQUESTS, expected))
    for result, other in zip(results, expected, strict=True):
        assert result.token_ids == other.token_ids
        assert [t.logprobs for t in result.tokens] == [t.logprobs for t in other.tokens]
    assert 0 < draft_counts(results).accepted < draft_counts(results).drafted
