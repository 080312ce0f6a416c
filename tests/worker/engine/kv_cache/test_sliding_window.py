"""Windowed layers keep only their window, and every logit still equals transformers'."""

from unittest import mock

import pytest
from msgspec.structs import replace

from radixq_worker.engine.kv_cache.sliding_window import SlidingWindowManager
from radixq_worker.engine.startup.warm_up import warm_up
from tests.support.comparisons import TOLERANCE, scored, worst_error
from tests.support.engines import (
    Reference,
    generate,
    make_engine,
    overlapped,
    random_tokens,
    recorded_plans,
    request,
    with_eager_graphs,
)
from tests.support.kv_cache import evict_down_to
from tests.support.tiny_models import CONFIGS, save_model

WINDOW = 48
FAMILIES = {"windowed": "mistral", "mixed": "qwen2"}
DEVICES = ["cpu", "cpu, overlapped", pytest.param("cuda", marks=pytest.mark.gpu)]
only_windowed = pytest.mark.parametrize("folder", ["windowed"], indirect=True)


@pytest.fixture(scope="module", params=FAMILIES)
def folder(request, tmp_path_factory):
    config = CONFIGS[FAMILIES[request.param]]()
    config.sliding_window = WINDOW
    return save_model(config, tmp_path_factory.mktemp(request.param))


@pytest.fixture(params=DEVICES)
def engine_with(request, folder):
    device, *overlaps = request.param.split(", ")

    def make(**settings):
        return make_engine(folder, **{"device": device, "max_running": 8} | settings)

    if overlaps:
        with overlapped():
            yield make
    else:
        yield make


def check(engine, folder, requests):
    results = generate(engine, requests)
    choices = [each for each in requests for _ in range(each.sampling.n)]
    tolerance = TOLERANCE if engine.capacity.device == "cpu" else 1e-3  # as in test_gpu.py
    assert worst_error(Reference(folder), choices, results) < tolerance
    return results


@only_windowed
def test_900_tokens_in_a_pool_of_300(engine_with, folder):
    engine = engine_with(kv_cache_tokens=300)
    assert engine.capacity.max_length == engine.capacity.context_length
    [result] = check(engine, folder, [scored(random_tokens(30, 0), 900)])
    assert (len(result.token_ids), engine.scheduler.preemptions) == (900, 0)


@only_windowed
def test_a_warm_up_that_overfills_the_pool_ends_and_counts_no_preemption(folder):
    engine = make_engine(folder, kv_cache_tokens=300, max_running=8, max_batch_tokens=8192)
    engine._pacer.is_timed = False  # as on a GPU
    with mock.patch.object(engine.scheduler, "_preempt", wraps=engine.scheduler._preempt) as spy:
        warm_up(engine)
    assert spy.called
    assert engine.preemptions == 0


def test_a_running_sequence_keeps_only_its_window(engine_with):
    engine, most = engine_with(kv_cache_tokens=1000), 0
    windowed = engine.cache.groups[-1]
    engine.add(request(random_tokens(200, 0), 150))
    engine.step()
    while not engine.is_idle:
        engine.step()
        if engine.scheduler.running and engine.scheduler.running[0].kv.num_computed > 200:
            most = max(most, windowed.allocator.capacity - windowed.num_available)
    assert WINDOW <= most < WINDOW + WINDOW // 8


@only_windowed
@pytest.mark.parametrize("pool", [300, 53])
def test_a_prompt_may_be_longer_than_the_pool(engine_with, folder, pool):
    engine = engine_with(kv_cache_tokens=pool)
    check(engine, folder, [scored(random_tokens(length, 0), 5) for length in (20, 400, 30)])


def test_prefix_hits_inside_a_prompt_and_after_an_answer(engine_with, folder):
    engine, document = engine_with(max_batch_tokens=37), random_tokens(200, 0)
    first, second = check(engine, folder, [scored(document, 100), scored([*document[:120], 20])])
    assert (first.cached_tokens, second.cached_tokens) == (0, 120)

    prompts = [[*document, *first.token_ids, 20], [*document, *first.token_ids[:20], 20]]
    follow_up, branch = check(engine, folder, [scored(prompt) for prompt in prompts])
    assert follow_up.cached_tokens == 299
    assert branch.cached_tokens == 200  # the middle of an answer has left the window's pool


def test_a_hit_ends_where_its_window_is_still_cached(engine_with, folder):
    engine, document = engine_with(), random_tokens(200, 0)
    generate(engine, [request(document, 2)])
    evict_down_to(engine.cache, 60, group=-1)
    for length, cached in [(200, 200), (150, 0), (150, 150)]:
        [result] = check(engine, folder, [scored([*document[:length], 16 + cached])])
        assert result.cached_tokens == cached


def test_preemption(engine_with, folder):
    engine = engine_with(kv_cache_tokens=170, max_batch_tokens=64)
    check(engine, folder, [scored(random_tokens(15, seed), 140) for seed in range(7)])
    assert engine.scheduler.preemptions > 2


def test_forks_share_their_prompt(engine_with, folder):
    engine = engine_with(kv_cache_tokens=600)
    with recorded_plans(engine) as plans:
        results = check(engine, folder, [scored(random_tokens(100, 0), 80, n=4, temperature=1)])
    assert len({tuple(result.token_ids) for result in results}) == 4
    assert sum(len(plan.token_ids) for plan in plans) == 100 + 3 + 4 * 79


def test_another_engine_continues_an_answer(engine_with, folder):
    asked = scored(random_tokens(30, 0), 400, temperature=1)
    [whole] = check(engine_with(), folder, [asked])
    successor = engine_with(kv_cache_tokens=100 if "windowed" in folder.name else 430)
    [rest] = generate(successor, [replace(asked, resumed={0: whole.token_ids[:350]})])
    assert rest.token_ids == whole.token_ids[350:]
    assert (rest.logprobs - whole.logprobs[350:]).abs().max() < TOLERANCE


def test_each_group_has_its_own_slots_in_a_graphs_buffers(folder):
    engine = with_eager_graphs(make_engine(folder, kv_cache_tokens=300, max_batch_tokens=50))
    check(engine, folder, [scored(random_tokens(70, seed), 60) for seed in range(3)])


def test_the_comparison_fails_if_a_slot_is_released_one_step_early(folder, monkeypatch):
    def early(manager, position):
        return manager.first_needed(position + 1)

    monkeypatch.setattr(SlidingWindowManager, "first_kept", early)
    engine, asked = make_engine(folder), [scored(random_tokens(30, 0), 60)]
    assert worst_error(Reference(folder), asked, generate(engine, asked)) > 100 * TOLERANCE
