"""Which drafts a step gets: lookup, and adaptation to acceptance and load. There is no model."""

import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from radixq_shared.jobs import DraftCounts
from radixq_worker.engine.output_buffer import OutputBuffer
from radixq_worker.engine.protocol import Token
from radixq_worker.engine.speculation.lookup import longest_match
from tests.support import simulated_engine
from tests.support.simulated_engine import ADAPTIVE, FULL, STATE, Simulation, window

tokens = st.integers(0, 2)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(tokens, max_size=40), st.lists(tokens, min_size=2, max_size=8))
def test_the_longest_and_then_the_latest_match_is_found(text, suffix):
    matches = [
        (length, end)
        for end in range(len(text))
        for length in range(2, min(len(suffix), end) + 1)
        if text[end - length : end] == suffix[-length:]
    ]
    assert longest_match(np.array(text), np.array(suffix))[::-1] == max(matches, default=(0, 0))


def finish(simulation, prompt, length, **options):
    """Returns how many steps the request took."""
    before = len(simulation.runner.plans)
    simulation.add(prompt, length, stops=False, **{"prediction": []} | options)
    while simulation.live:
        simulation.step()
    return len(simulation.runner.plans) - before


@pytest.mark.parametrize("overlap", [False, True])
def test_a_quotation_from_the_prompt_is_drafted(counting, overlap):
    simulation = Simulation({FULL: 400}, 1, 200, overlap, drafts=4)
    assert finish(simulation, [*range(1, 100), 1, 2], 51) == 11
    assert simulation.drafts == DraftCounts(40, 40)


def test_a_cycle_is_drafted_past_the_end_of_the_text(monkeypatch):
    monkeypatch.setattr(simulated_engine, "next_token", lambda history: 3 - history[-1])
    simulation = Simulation({FULL: 400}, 1, 200, drafts=9)
    assert finish(simulation, [1, 2, 1], 41) == 5


def test_earlier_answers_are_drafted_only_for_their_tenant_and_while_they_are_cached(counting):
    simulation = Simulation({FULL: 150}, 1, 200, drafts=4)
    assert finish(simulation, [1], 60, tenant="ann") == 60
    assert finish(simulation, [300, 10], 40, tenant="bob") == 40
    assert simulation.drafts.drafted == 0
    assert finish(simulation, [300, 10], 40, tenant="ann") < 12
    finish(simulation, [400] * 149, 1, tenant="bob")  # which evicts everything
    assert finish(simulation, [300, 10], 40, tenant="ann") == 40
    simulation.engine.clear_caches()
    assert finish(simulation, [300, 10], 40, tenant="ann") == 40


def test_lookup_keeps_no_evicted_text_in_memory(counting):
    simulation = Simulation({FULL: 150}, 1, 200, drafts=4)
    finish(simulation, [1] * 100, 1, tenant="ann")
    [keys] = [weakref.ref(node.keys) for node in simulation.engine.cache.tree.nodes()]
    for token in (400, 401):  # which evict everything
        finish(simulation, [token] * 149, 1, tenant="bob")
    assert keys() is None


def test_a_prediction_is_found_again_after_an_edit(counting):
    simulation = Simulation({FULL: 400}, 1, 200, drafts=4)
    finish(simulation, [1], 41, prediction=[*range(2, 20), 500, 501, 502, *range(22, 60)])
    # It lacks 20 and 21, and is found again once 22 and 23 have been written.
    assert simulation.drafts == DraftCounts(
        drafted=31, accepted=29, predicted=31, accepted_predicted=29
    )


@pytest.mark.parametrize("pools", [{FULL: 99}, {window(4): 99}, {FULL: 99, STATE: 9}])
def test_an_aborted_sequence_leaves_no_draft_in_the_cache(counting, pools):
    simulation = Simulation(pools, 1, 200, drafts=4)
    id = simulation.add([1], 40, prediction=[2, 3, 77, 78, 79])
    while not ((plan := simulation.step()) and plan.num_drafts):
        pass
    simulation.abort(id)
    assert all(node.end <= 2 for node in simulation.engine.cache.tree.nodes())
    simulation.drain()


def timed(draft_seconds, rows=1):
    """A step takes a second, and each draft adds to that."""
    return Simulation(
        {FULL: 20_000}, rows, 4000, drafts=ADAPTIVE, cost=lambda p: 1 + draft_seconds * p.num_drafts
    )


def test_drafts_grow_while_they_are_accepted(counting):
    simulation = timed(0.05)
    finish(simulation, [*range(1, 200), 1], 190)
    drafts = [plan.num_drafts for plan in simulation.runner.plans if plan.num_drafts]
    assert drafts[0] < 4
    assert drafts[-3:-1] == [15, 15]


def test_drafts_that_are_always_rejected_cost_under_two_percent(counting):
    """After any three tokens of the answer, the prompt has a wrong fourth."""
    simulation = timed(0.1)
    prompt = [token for i in range(1, 199) for token in (i, i + 1, i + 2, 999)]
    steps = finish(simulation, [*prompt, 1, 2, 3], 190)
    assert simulation.drafts.accepted == 0
    assert 0 < 0.1 * simulation.drafts.drafted < 0.02 * steps


def test_drafts_that_turn_out_to_cost_more_than_they_save_are_given_up(counting):
    simulation = timed(3)
    finish(simulation, [1], 800)
    assert 0 < simulation.drafts.accepted == simulation.drafts.drafted < 150


def test_drafts_that_are_on_offer_from_the_first_step_are_timed_against_a_plain_one(counting):
    simulation = timed(3)
    finish(simulation, [1], 190, prediction=[*range(2, 192)])
    assert 0 < simulation.drafts.drafted < 100


def test_drafts_are_given_up_when_plain_steps_have_become_cheaper(counting):
    """As when a long context gives way to a short one."""
    plain_seconds = 20
    simulation = Simulation(
        {FULL: 20_000}, 1, 4000, drafts=ADAPTIVE, cost=lambda p: plain_seconds + 3 * p.num_drafts
    )
    simulation.add([*range(1, 201), 1], 3200, stops=False, prediction=[])
    for _ in range(10):
        simulation.step()
    assert simulation.step().num_drafts
    plain_seconds = 1
    simulation.drain()
    assert sum(plan.num_drafts > 0 for plan in simulation.runner.plans[-100:]) < 10


@pytest.mark.parametrize(("rows", "has_drafts"), [(8, True), (65, False)])
def test_a_busy_engine_drafts_nothing(counting, rows, has_drafts):
    simulation = timed(0.01, rows=128)
    for _ in range(rows):
        simulation.add([*range(1, 40), 1], 20, stops=False, prediction=[])
    simulation.drain()
    assert (simulation.drafts.drafted > 0) == has_drafts


def test_buffered_tokens_carry_their_drafts():
    simulation, buffer = Simulation({FULL: 9}, 1, 9), OutputBuffer()
    buffer.add(simulation.live[simulation.add([1], 5, streams_tokens=False)])
    drafts = [None, DraftCounts(1, 1), DraftCounts(3, 0), DraftCounts(1, 1)]
    reasons = [None, None, None, "stop"]
    step = [
        Token(0, 5, 0, reason, drafts=each) for reason, each in zip(reasons, drafts, strict=True)
    ]
    sent = buffer.push(step, 0, 0, 0).tokens
    assert [each.drafts for each in sent] == [None, DraftCounts(4, 1), DraftCounts(1, 1)]
