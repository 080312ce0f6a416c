"""A step that is planned before the drafts of the one ahead of it have been read."""

from itertools import groupby, pairwise
from unittest import mock

import numpy as np
import pytest

from radixq_shared.jobs import Sampling
from radixq_worker.engine.kv_cache.manager import KVCacheManager
from radixq_worker.engine.plan import DRAFTED
from radixq_worker.engine.protocol import Request
from radixq_worker.engine.scheduling.sequence import Sequence, cache_keys
from radixq_worker.engine.speculation.drafter import Record
from radixq_worker.engine.speculation.lookup import Lookup
from tests.support.simulated_engine import ADAPTIVE, FULL, STATE, Simulation, window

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


@pytest.fixture(params=POOLS)
def in_flight(request, counting):
    """Two rows, whose drafts in flight will be accepted."""
    simulation = Simulation(request.param, 2, 200, overlap=True, drafts=2)
    for first in (1, 101):
        simulation.add([first], 30, prediction=[*range(first + 1, first + 40)])
    while not (plan := simulation.step()).max_shift:
        pass
    assert plan.num_drafts == 4
    return simulation


def test_a_row_changes_hands_while_its_drafts_are_in_flight(in_flight):
    in_flight.abort(0)
    in_flight.add([*range(1, 20)], 9)
    assert in_flight.step().new_rows
    in_flight.drain()


def test_a_row_is_left_out_of_the_step_after_its_drafts(in_flight):
    with mock.patch.object(in_flight.scheduler, "_budget", return_value=1):
        plan = in_flight.step()
    assert (len(plan.rows), plan.max_shift) == (1, 2)
    in_flight.drain()


def test_a_row_is_preempted_while_its_drafts_are_in_flight(in_flight):
    with mock.patch.object(KVCacheManager, "num_available", 1):
        assert in_flight.step().max_shift
    assert in_flight.scheduler.preemptions == 1
    in_flight.drain()


@pytest.mark.parametrize(
    ("unsettled", "drafts"),
    [([], [3, 4]), ([2, 3], [5, 6]), ([2, 99], [4, 5]), ([DRAFTED, DRAFTED], [5, 6])],
)
def test_lookup_goes_on_after_the_drafts_in_flight_that_it_expects_to_be_right(unsettled, drafts):
    request = Request(
        first_id=0, token_ids=[1], max_tokens=20, sampling=Sampling(), prediction=[*range(2, 20)]
    )
    sequence = Sequence(request, 0, cache_keys(request))
    sequence.expect_token()  # by the step in flight
    sequence.expect_token()  # and by the one being planned
    assert Lookup(sequence, np.arange(0)).offer(2, unsettled).drafts.token_ids == drafts


def test_timing_a_plain_step_anew_interrupts_drafting_for_only_two_steps(counting):
    """The second is launched before the first has been read."""
    simulation = Simulation({FULL: 4000}, 1, 400, overlap=True, drafts=ADAPTIVE, cost=lambda _: 1)
    simulation.add([*range(1, 201), 1], 2400, stops=False, prediction=[])
    simulation.drain()
    runs = groupby(simulation.runner.plans[20:-3], lambda plan: plan.num_drafts > 0)
    assert [len(list(run)) for has_drafts, run in runs if not has_drafts] == [2]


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
