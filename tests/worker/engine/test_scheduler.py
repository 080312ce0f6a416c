"""Seeded property tests of the scheduler and the radix cache, with a model of the device.

The model records which prefix each slot holds, so a slot that is freed too early, handed out twice
or found under the wrong key fails the first step that reads it.
"""

import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from radixq_shared.jobs import Sampling
from radixq_worker.engine.image_span import ImageSpan
from radixq_worker.engine.kv_cache.radix_tree import RadixCache
from radixq_worker.engine.kv_cache.shared_prefixes import find_groups
from radixq_worker.engine.protocol import Request
from radixq_worker.engine.scheduling.scheduler import Scheduler
from radixq_worker.engine.scheduling.sequence import PENDING, Sequence, cache_keys

STOP = 0


def next_token(history):
    return zlib.crc32(repr(history).encode()) % 9


def history_of(request):
    return (request.tenant, *cache_keys(request).tolist())


class Simulation:
    def __init__(self, kv_tokens, max_running, budget, overlap):
        self.scheduler = Scheduler(kv_tokens, max_running, budget, max(budget // 2, 1))
        self.limits, self.overlap = (max_running, budget), overlap
        self.live, self.in_flight, self.count = {}, [], 0
        self.slot_contents, self.table, self.last_tokens = {}, {}, {}

    def add(self, token_ids, max_tokens, image=None, tenant="", background=False):
        request = Request(
            first_id=self.count,
            token_ids=token_ids,
            max_tokens=max_tokens,
            sampling=Sampling(),
            stop_token_ids=frozenset([STOP]),
            images=(ImageSpan(image, len(token_ids) // 2, len(token_ids), b""),) if image else (),
            tenant=tenant,
            background=background,
        )
        self.live[self.count] = Sequence(request, 0, cache_keys(request))
        self.scheduler.add(self.live[self.count])
        self.count += 1

    def abort(self, id):
        if id in self.live:
            self.scheduler.remove(self.live.pop(id))

    def step(self):
        step = self.scheduler.schedule()
        assert len(self.scheduler.running) <= self.limits[0]
        assert sum(chunk.end - chunk.start for chunk in step.chunks) <= self.limits[1]
        assert step.chunks or self.in_flight or not self.live, "stuck"
        previous, self.in_flight = self.in_flight, self._run(step)
        if not self.overlap:
            previous, self.in_flight = self.in_flight, []
        for sequence, token in previous:
            if sequence.id in self.live:
                self._collect(sequence, token)
        self.scheduler.audit()

    def _run(self, step):
        for sequence, start, _, _ in step.admitted:
            self.table[sequence.row] = sequence.slots[:start].tolist()
        histories = []
        for sequence, start, end, _ in step.chunks:  # all writes come before all reads
            history = [sequence.request.tenant, *sequence.keys[:end].tolist()]
            if sequence.token_ids[end - 1] == PENDING:
                history[-1] = self.last_tokens[sequence.row]
            assert len(self.table[sequence.row]) == start
            for position in range(start, end):
                self.table[sequence.row].append(int(sequence.slots[position]))
                self.slot_contents[sequence.slots[position]] = history[: position + 2]
            histories.append(history)
        sampled = []
        for (sequence, _, _, samples), history in zip(step.chunks, histories, strict=True):
            for position, slot in enumerate(self.table[sequence.row]):
                assert self.slot_contents[slot] == history[: position + 2]
            if samples:
                self.last_tokens[sequence.row] = next_token(tuple(history))
                sampled.append((sequence, self.last_tokens[sequence.row]))
        return sampled

    def _collect(self, sequence, token):
        answer = sequence.token_ids[sequence.num_prompt_tokens : sequence.num_known].tolist()
        assert token == next_token((*history_of(sequence.request), *answer))
        if sequence.append(token):
            self.abort(sequence.id)

    def drain(self):
        for _ in range(100_000):
            if not self.live:
                break
            self.step()
        cache = self.scheduler.cache
        assert not self.live
        assert cache.num_available == cache.capacity
        cache.clear()
        assert cache.num_free == cache.capacity
        assert not list(cache.nodes())


adds = st.tuples(
    st.just("add"),
    st.lists(st.integers(1, 2), min_size=1, max_size=12),  # few tokens, so that prefixes collide
    st.integers(1, 12),
    st.sampled_from([None, None, b"cat", b"dog"]),
    st.sampled_from(["", "", "another"]),
    st.booleans(),
)
actions = st.one_of(adds, st.just(("step",)), st.tuples(st.just("abort"), st.integers(0, 15)))


@settings(max_examples=400, derandomize=True, deadline=None)
@given(
    st.integers(24, 60),
    st.integers(1, 8),
    st.integers(1, 30),
    st.booleans(),
    st.lists(actions, min_size=20, max_size=80),
)
def test_slots_always_balance(kv_tokens, max_running, budget, overlap, script):
    simulation = Simulation(kv_tokens, max_running, budget, overlap)
    for name, *arguments in script:
        getattr(simulation, name)(*arguments)
    simulation.drain()


@pytest.mark.parametrize("seed", range(6))
def test_a_long_run_under_pressure(seed):
    random = np.random.default_rng(seed)
    simulation = Simulation(80, 12, int(random.integers(8, 40)), overlap=seed % 2)
    for _ in range(2000):
        if len(simulation.live) < 16:
            prompt = random.integers(1, 3, random.integers(1, 25)).tolist()
            simulation.add(prompt, int(random.integers(1, 40)), background=random.random() < 0.3)
        if random.random() < 0.1:
            simulation.abort(random.choice(list(simulation.live)))
        simulation.step()
    assert simulation.scheduler.preemptions > 10
    simulation.drain()


def test_the_audit_notices_a_leak():
    scheduler = Scheduler(8, 1, 8, 8)
    scheduler.cache.allocate(1)
    with pytest.raises(AssertionError, match="lost"):
        scheduler.audit()


def test_the_newest_sequence_steps_back_and_goes_first_afterwards():
    simulation = Simulation(12, 2, 100, overlap=False)
    for token in (3, 4, 5):
        simulation.add([token] * 5, 7)
    simulation.scheduler.schedule()
    for sequence in simulation.scheduler.running:
        sequence.append(1)
    simulation.scheduler.schedule()
    for sequence in simulation.scheduler.running:
        sequence.append(1)
    assert [chunk.sequence.id for chunk in simulation.scheduler.schedule().chunks] == [0]
    assert [sequence.id for sequence in simulation.scheduler.waiting] == [1, 2]


def test_steps_are_smaller_while_an_answer_is_under_way():
    simulation = Simulation(400, 4, 40, overlap=False)
    simulation.add([1] * 50, 5)
    simulation.add([2] * 200, 5)
    steps = [simulation.scheduler.schedule() for _ in range(3)]
    assert [[c.end - c.start for c in step.chunks] for step in steps] == [[40], [10, 30], [1, 19]]


@pytest.mark.parametrize(("kv_tokens", "rows"), [(400, 2), (26, 8)], ids=["rows", "slots"])
def test_background_work_gives_way_at_once(kv_tokens, rows):
    simulation = Simulation(kv_tokens, rows, 40, overlap=True)
    for token in (3, 4, 5):
        simulation.add([token] * 10, 3, background=True)
    simulation.step()
    simulation.add([6] * 10, 3)
    simulation.step()
    assert [sequence.id for sequence in simulation.scheduler.running] == [3, 0]
    assert [sequence.id for sequence in simulation.scheduler.waiting] == [1, 2]
    simulation.drain()


def test_the_next_free_row_goes_to_the_tenant_with_the_fewest():
    simulation = Simulation(400, 3, 40, overlap=False)
    for tenant in "aaaaaabb":
        simulation.add([3], 5, tenant=tenant)
    assert [chunk.sequence.id for chunk in simulation.scheduler.schedule().chunks] == [0, 6, 1]


def store(cache, *keys):
    keys = np.array(keys)
    node = cache.match(cache.root(""), keys)
    cache.move_lock(None, node)
    leaf = node
    if node.end < len(keys):
        leaf = cache.add_child(node, keys[node.end :], cache.allocate(len(keys) - node.end))
    cache.move_lock(node, leaf)
    cache.move_lock(leaf, None)
    return leaf


def matched(cache, *keys):
    return cache.match(cache.root(""), np.array(keys)).end


def test_eviction_trims_the_oldest_unlocked_leaf():
    cache = RadixCache(10)
    cache.move_lock(None, store(cache, 1, 1, 1))
    store(cache, 2, 2, 2)
    store(cache, 3, 3, 3, 3)
    for _ in range(500):  # enough uses for the heap to be compacted
        store(cache, 2, 2, 2)
    cache.allocate(3)
    assert [matched(cache, *[key] * 4) for key in (1, 2, 3)] == [3, 3, 1]
    assert cache.num_available == 4


def test_groups_are_the_sequences_under_a_long_common_prefix():
    cache = RadixCache(20_000)
    documents = [[1] * 50 + [2] * 3000, [1] * 50 + [3] * 4000]
    prompts = [[*documents[i % 2], 100 + i] for i in range(140)] + [[1] * 50 + [4], [5]]
    nodes = [store(cache, *prompt) for prompt in prompts]
    for node in nodes:
        cache.move_lock(None, node)
    lengths, groups = find_groups(nodes)
    assert lengths.tolist() == [3050, 4050] * 70 + [0, 0]
    assert sorted(groups[groups >= 0].tolist()) == list(range(140))
    assert all(len(set(lengths[group[group >= 0]])) == 1 for group in groups)
    assert find_groups(nodes[:3]) is None  # too little to save
