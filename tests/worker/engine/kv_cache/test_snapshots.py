"""Where recurrent states are kept, and so which prompts hit. The runner checks every state read."""

import numpy as np
import pytest

from radixq_worker.engine.kv_cache.manager import KVCacheManager
from tests.support.simulated_engine import FULL, STATE, Simulation

DOCUMENT = [1] * 100


def simulate(states=40, rows=16, budget=250, overlap=False):
    return Simulation({FULL: 4000, STATE: states}, rows, budget, overlap)


def finish(simulation):
    """Run to the end, and count the tokens that were computed on the way."""
    launched = len(simulation.runner.plans)
    while not simulation.engine.is_idle:
        simulation.step()
    return sum(len(plan.token_ids) for plan in simulation.runner.plans[launched:])


def hit(simulation, prompt, max_tokens=1, **options):
    simulation.add(prompt, max_tokens, stops=False, **options)
    [sequence] = simulation.scheduler.waiting
    finish(simulation)
    return sequence.cached_tokens


def test_the_third_question_on_a_document_hits():
    simulation = simulate()
    assert [hit(simulation, [*DOCUMENT, key, key]) for key in (2, 3, 4, 5)] == [0, 0, 100, 100]


@pytest.mark.parametrize("overlap", [False, True])
def test_the_next_turn_hits_whether_or_not_it_repeats_the_answer(overlap):
    simulation, prompt = simulate(overlap=overlap), [*DOCUMENT, 2, 3, 3]
    hit(simulation, prompt, 10, messages_end=100)
    assert hit(simulation, [*prompt, *simulation.answers[0], 5]) == 112
    assert hit(simulation, [*DOCUMENT, 2, 4, 4]) == 100


@pytest.mark.parametrize("budget", [64, 250, 4000])
@pytest.mark.parametrize("documents", [[2, 3, 4, 5] * 12, sorted([2, 3, 4, 5] * 12)])
def test_requests_that_arrive_together_compute_each_prefix_once(documents, budget):
    simulation = simulate(budget=budget)
    for index, document in enumerate(documents):
        simulation.add([1] * 30 + [document] * 100 + [10 + index] * 4, 1)
    assert finish(simulation) == 30 + 4 * 100 + 48 * 4


def test_requests_pass_one_that_waits_for_a_snapshot_but_leave_its_row():
    simulation = simulate(rows=3, budget=1000, overlap=True)
    for key in (1, 1, 2, 3):
        simulation.add([key] * 50, 5, stops=False)
    started = [[new.sequence_id for new in simulation.step().new_rows] for _ in range(2)]
    assert started == [[0, 2], [1]]


def test_a_short_common_prefix_is_computed_twice_rather_than_waited_for():
    simulation = simulate()
    for key in (2, 3):
        simulation.add([1] * 5 + [key] * 20, 1)
    assert len(simulation.step().token_ids) == 50


def test_tenants_do_not_wait_for_each_other():
    simulation = simulate()
    for tenant in "ab":
        simulation.add(DOCUMENT, 1, tenant=tenant)
    assert len(simulation.step().token_ids) == 200


@pytest.mark.parametrize("seed", range(4))
def test_conversations_with_few_states(seed):
    random = np.random.default_rng(seed)
    pools = {FULL: 300, STATE: 5 + seed}
    simulation = Simulation(pools, 4, 48, overlap=seed % 2, drafts=seed // 2)
    for _ in range(500):
        if len(simulation.live) < 8:
            prompt = np.repeat(random.integers(1, 3, random.integers(1, 6)), 17).tolist()
            end, background = len(prompt) - int(random.integers(4)), random.random() < 0.2
            simulation.add(prompt, 20, background=background, messages_end=end)
        if random.random() < 0.05:
            simulation.abort(random.choice(list(simulation.live)))
        simulation.step()
    assert any(len(new.prefixes[1].slots) for p in simulation.runner.plans for new in p.new_rows)
    simulation.drain()


def test_a_sequence_goes_on_from_any_draft_but_not_from_an_overwritten_state():
    cache = KVCacheManager([FULL, STATE], [100, 4])
    kv = cache.match("", np.arange(0), 20)
    assert cache.allocate(kv, 5)
    assert cache.num_draftable == 3
    cache.allocate_drafts(kv, 3)
    cache.settle_drafts(kv, 5, 3)
    slots = kv.groups[1].slots
    assert len(set(slots[4:8])) == 4
    cache.truncate(kv, 6)
    cache.slide([kv])
    assert cache.num_draftable == 3
    assert cache.allocate(kv, 1)
    assert slots[6] == slots[5]
    cache.truncate(kv, 6)
    with pytest.raises(ValueError, match="overwritten"):
        cache.allocate(kv, 1)
