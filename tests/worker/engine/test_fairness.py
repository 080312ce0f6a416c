"""How tenants share an engine. The simulation checks every token, so preemption changes none."""

from collections import Counter

import pytest
from msgspec.structs import replace

from radixq_worker.engine.scheduling.pacer import PROMPT_SECONDS
from radixq_worker.engine.scheduling.scheduler import QUANTUM
from tests.support.engines import generate, make_engine, random_tokens, request
from tests.support.simulated_engine import FULL, TILE, Simulation, window

TILE_SECONDS = 2


def cpu_seconds(plan):
    """A token costs more the later it is, and a tile far more than any token."""
    tiles = sum(each.source.start == 0 for each in plan.images)
    return 0.02 + 0.001 * (1 + plan.positions / 100).sum() + TILE_SECONDS * tiles


def add(simulation, tenant, prompt, answer, count=1, **options):
    """No two prompts begin alike. Returns the last id."""
    for _ in range(count):
        tokens = [1 + len(simulation.tenants) % 250] * prompt
        id = simulation.add(tokens, answer, tenant=tenant, stops=False, **options)
    return id


def run(simulation, steps):
    return [plan for _ in range(steps) if (plan := simulation.step())]


def finish(simulation, id):
    """The plans of the steps that it takes."""
    plans = []
    while id in simulation.live:
        plans += run(simulation, 1)
        assert len(plans) < 2000, "it starves"
    return plans


def rows(simulation):
    return Counter(sequence.tenant for sequence in simulation.scheduler.running)


@pytest.mark.parametrize("overlap", [False, True])
@pytest.mark.parametrize(
    ("kv_tokens", "max_running", "budget"),
    [(4000, 8, 200), (200, 16, 200), (4000, 32, 16)],
    ids=["rows", "slots", "budget"],
)
def test_a_short_request_does_not_wait_for_a_tenant_that_has_all(
    kv_tokens, max_running, budget, overlap
):
    simulation = Simulation({FULL: kv_tokens}, max_running, budget, overlap)
    add(simulation, "flood", 2, 100, count=24)
    run(simulation, 30)
    assert len(finish(simulation, add(simulation, "other", 20 if budget > 20 else 2, 4))) <= 7
    simulation.drain()


def test_rows_are_shared_equally_and_change_hands_once():
    simulation = Simulation({FULL: 4000}, 12, 200, overlap=True)
    add(simulation, "a", 2, 60, count=12)
    run(simulation, 2)
    assert rows(simulation) == {"a": 12}
    add(simulation, "b", 2, 60, count=12)
    add(simulation, "c", 2, 60, count=12)
    run(simulation, 40)
    assert (rows(simulation), simulation.scheduler.preemptions) == ({"a": 4, "b": 4, "c": 4}, 8)
    simulation.drain()


def test_nobody_loses_an_only_row():
    simulation = Simulation({FULL: 400}, 2, 200)
    for tenant in "abcde":
        add(simulation, tenant, 2, 10)
    simulation.drain()
    assert simulation.scheduler.preemptions == 0


def test_the_tenant_with_the_most_tokens_pays_for_a_full_pool():
    simulation = Simulation({FULL: 100}, 8, 200)
    add(simulation, "large", 30, 40, count=2)
    run(simulation, 1)
    add(simulation, "small", 2, 25)
    while not simulation.scheduler.preemptions:
        simulation.step()
    assert [each.id for each in simulation.scheduler.waiting] == [1]


def test_a_sequence_that_needs_the_whole_pool_ends_although_others_keep_coming():
    simulation = Simulation({FULL: 300}, 8, 200, overlap=True)
    giant, answer = add(simulation, "giant", 160, 2 * QUANTUM), 2 * QUANTUM
    for _ in range(3 * answer):
        if len(simulation.live) == 1:
            add(simulation, "other", 140, 2)
        simulation.step()
    assert giant not in simulation.live
    assert 1 <= simulation.scheduler.preemptions <= 3


@pytest.mark.parametrize(
    ("length", "prompt", "answer"), [(380, 30, 1), (350, 2, 60)], ids=["starting", "growing"]
)
def test_a_sequence_that_nearly_fills_the_pool_gives_way_only_once(length, prompt, answer):
    """Each time, it may have to begin again."""
    simulation = Simulation({FULL: 400}, 8, 16)
    giant, times = add(simulation, "giant", length, 400 - length), 0
    while giant in simulation.live and times < 2:
        was_running = "giant" in rows(simulation)
        if len(simulation.live) == 1:
            add(simulation, "other", prompt, answer)
        simulation.step()
        times += was_running and giant in [each.id for each in simulation.scheduler.waiting]
    assert times == 1


@pytest.mark.parametrize("overlap", [False, True])
def test_tenants_whose_prompts_are_equally_long_do_not_preempt_each_other_for_ever(overlap):
    """Their windows fit at first, and outgrow the pool before any prompt is finished."""
    simulation = Simulation({window(16): 50}, 8, 64, overlap)
    for tenant in "abcde":
        add(simulation, tenant, 100, 1)
    simulation.drain()
    assert 0 < simulation.scheduler.preemptions < 20


def test_a_short_request_passes_a_large_one_that_waits_for_a_third_tenants_answers():
    simulation = Simulation({FULL: 300}, 8, 200, overlap=True)
    add(simulation, "slow", 100, 60)
    run(simulation, 2)
    add(simulation, "large", 220, 2)
    run(simulation, 2)
    assert len(finish(simulation, add(simulation, "other", 10, 4))) <= 5


def test_a_large_request_starts_although_others_keep_passing_it():
    simulation = Simulation({FULL: 300}, 8, 200, overlap=True)
    add(simulation, "slow", 100, 20)
    run(simulation, 2)
    large = add(simulation, "large", 280, 2)
    for tenant in "abcd" * 6:
        add(simulation, tenant, 20, 12)
        run(simulation, 4)
    assert large not in simulation.live


def test_a_batchs_rows_do_not_shield_a_tenant_that_has_the_whole_budget():
    simulation = Simulation({FULL: 4000}, 32, 16)
    add(simulation, "batch", 2, 100, background=True)
    run(simulation, 2)
    add(simulation, "flood", 2, 100, count=24)
    run(simulation, 30)
    assert len(finish(simulation, add(simulation, "other", 2, 4))) <= 7


@pytest.mark.parametrize("tenant", ["flood", "other"])
def test_a_short_prompt_passes_a_long_one(tenant):
    simulation = Simulation({FULL: 4000}, 8, 40)
    add(simulation, "flood", 400, 1)
    run(simulation, 2)
    assert len(finish(simulation, add(simulation, tenant, 10, 1))) == 1


def test_two_tenants_prompts_take_turns():
    simulation = Simulation({FULL: 4000}, 8, 40, overlap=True)
    add(simulation, "a", 200, 1, count=3)
    add(simulation, "b", 200, 1)
    assert [set(plan.rows.tolist()) for plan in run(simulation, 6)] == [{0}, {1}] * 3


@pytest.mark.parametrize("tenant", ["long", "other"])
def test_on_a_cpu_a_long_prompt_adds_a_bounded_time_to_an_answers_steps(tenant):
    simulation = Simulation({FULL: 2000}, 8, 256, cost=cpu_seconds)
    add(simulation, tenant, 2, 100)
    run(simulation, 2)
    plans = finish(simulation, add(simulation, "long", 500, 1))
    assert max(map(cpu_seconds, plans)) < 0.02 + 1.5 * PROMPT_SECONDS
    chunks = [len(plan.token_ids) - 1 for plan in plans if len(plan.token_ids) > 1]
    assert chunks[1] > 2 * chunks[-2]


def test_on_a_cpu_a_prompt_that_is_alone_gets_whole_steps():
    simulation = Simulation({FULL: 2000}, 8, 256, cost=cpu_seconds)
    plans = finish(simulation, add(simulation, "alone", 512, 1))
    assert [len(plan.token_ids) for plan in plans] == [256, 256]


def test_on_a_cpu_an_answer_waits_for_no_further_tile_of_anothers_images():
    simulation = Simulation({FULL: 2000}, 8, 256, cost=cpu_seconds)
    add(simulation, "photos", 4 * TILE, 1, count=4, image=b"cat")
    assert [len(plan.images) for plan in run(simulation, 4)] == [1, 1]
    assert not any(plan.images for plan in finish(simulation, add(simulation, "other", 10, 16)))
    simulation.drain()


@pytest.mark.parametrize("tenants", ["aa", "ab"])
def test_on_a_cpu_images_and_a_long_answer_share_the_time(tenants):
    simulation = Simulation({FULL: 2000}, 8, 256, cost=cpu_seconds)
    add(simulation, "other", 2, 400)
    for id in [add(simulation, tenant, 2 * TILE, 1, image=b"cat") for tenant in tenants]:
        finish(simulation, id)
    assert 0.5 < 4 * TILE_SECONDS / simulation.now() < 0.7


def test_a_real_model_gives_the_same_samples_after_another_tenant_has_taken_its_rows(tiny_model):
    engine = make_engine(tiny_model("llama"), max_running=4)
    flood = request(random_tokens(20, 0), 24, n=4, temperature=1, frequency_penalty=0.5, seed=7)
    expected = [result.token_ids for result in generate(engine, [flood])]
    engine.add(flood)
    tokens = [token for _ in range(10) for token in engine.step()]
    engine.add(replace(request(random_tokens(9, 1), 4, n=2, tenant="other"), first_id=4))
    while not engine.is_idle:
        tokens += engine.step()
    assert engine.scheduler.preemptions == 2
    assert [[t.token_id for t in tokens if t.sequence_id == id] for id in range(4)] == expected
