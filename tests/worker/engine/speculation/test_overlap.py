"""A step that is planned before the drafts of the one ahead of it have been read."""

from itertools import pairwise

import pytest

from radixq_worker.engine.speculation.drafter import Record
from tests.support.simulated_engine import FULL, STATE, Simulation, window

POOLS = [{FULL: 99}, {window(4): 99}, {FULL: 99, STATE: 12}]


@pytest.mark.parametrize("pools", POOLS)
def test_a_step_is_launched_before_the_drafts_of_the_one_before_are_read(pools):
    simulation = Simulation(pools, 1, 200, overlap=True, drafts=4)
    simulation.add([1], 80, stops=False)
    simulation.drain()
    plans = simulation.runner.plans
    follows = [(plan.max_shift, before.num_drafts) for before, plan in pairwise(plans[:-3])]
    assert all(shift == drafts for shift, drafts in follows)
    assert 10 < simulation.drafts.accepted < simulation.drafts.drafted - 10


def test_drafts_in_flight_keep_no_sequence_waiting(counting):
    simulation = Simulation({FULL: 60}, 2, 200, overlap=True, drafts=15)
    simulation.add([1], 50, stops=False, prediction=[*range(2, 6), *[999] * 40])
    while not simulation.step().num_drafts:
        pass
    simulation.add([300] * 50, 1)
    assert simulation.step().new_rows
    simulation.drain()


@pytest.mark.parametrize("length", range(7, 13))
def test_nothing_is_computed_past_max_tokens(counting, length):
    simulation = Simulation({FULL: 99}, 1, 200, overlap=True, drafts=4)
    simulation.add([1], length, prediction=[*range(2, 40)])
    simulation.drain()
    assert sum(len(plan.token_ids) for plan in simulation.runner.plans) == length


@pytest.mark.parametrize("pools", POOLS)
def test_a_row_is_taken_over_while_its_drafts_are_in_flight(counting, pools):
    simulation = Simulation(pools, 1, 200, overlap=True, drafts=4)
    id = simulation.add([1], 50, prediction=[*range(2, 50)])
    while not simulation.step().max_shift:
        pass
    simulation.abort(id)
    simulation.add([*range(1, 20)], 9)
    simulation.drain()


@pytest.mark.parametrize("wrong", range(8, 13))
def test_drafts_that_follow_a_rejected_one_are_not_held_against_lookup(
    counting, monkeypatch, wrong
):
    misses = []
    monkeypatch.setattr(Record, "add", lambda _, drafted, right, at: misses.append(right < drafted))
    simulation = Simulation({FULL: 99}, 1, 200, overlap=True, drafts=4)
    simulation.add([1], 40, prediction=[999 if each == wrong else each for each in range(2, 50)])
    simulation.drain()
    assert sum(misses) <= 1
    assert len(misses) > 5
