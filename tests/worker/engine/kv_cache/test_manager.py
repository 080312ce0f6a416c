"""The KV cache manager on its own: any order of its operations, and what eviction chooses."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from radixq_worker.engine.kv_cache.group import GroupManager
from radixq_worker.engine.kv_cache.host_tier import HostTier
from radixq_worker.engine.kv_cache.manager import Allocation, KVCacheManager
from radixq_worker.engine.kv_cache.registry import GROUP_MANAGERS
from radixq_worker.models.cache_spec import CacheSpec
from tests.support.kv_cache import assert_empty, audit, evict_down_to
from tests.support.late_copies import LateCopies
from tests.support.simulated_engine import FULL, STATE, window

LENGTH = 40


class ChunkedAttentionManager(GroupManager):
    """A cache group from outside the engine. As in Llama 4, a token attends within its chunk."""

    @staticmethod
    def max_kept(spec):
        return spec.window - 1

    def first_needed(self, position):
        return position - position % self.spec.window

    def can_evict(self, node):
        return True

    def evict_from(self, node, amount):
        self.cached.drop_first(node, amount)
        self.tree.prune(node)


@pytest.fixture(autouse=True)
def _register(monkeypatch):
    monkeypatch.setitem(GROUP_MANAGERS, "chunked", ChunkedAttentionManager)


@dataclass(eq=False)
class Running:
    tenant: str
    keys: np.ndarray
    kv: Allocation
    drafts: int = 0  # how many of its last positions are sure to be taken back without loss

    def prefix(self, position):
        return self.tenant, *self.keys[: position + 1].tolist()


LAYOUTS = [
    [FULL],
    [window(4)],
    [FULL, window(4)],
    [FULL, window(16), window(2)],
    [FULL, CacheSpec("chunked", (), 5)],
    [FULL, STATE],
    [FULL, window(4), STATE],
]
any_running = precondition(lambda self: self.running)
which = st.integers(0, 5)


def check_contents(cache, contents):
    for group, own in zip(cache.groups, contents, strict=True):
        for node, entry in group.cached.entries.items():
            keys = np.concatenate([each.keys for each in node.path()][::-1]).tolist()
            prefix = cache.tree.namespace_of(node), *keys
            for end, slot in enumerate(entry.slots, node.end - len(entry.slots) + 1):
                assert own[slot] == prefix[: end + 1]


class Operations(RuleBasedStateMachine):
    tier = None

    @initialize(specs=st.sampled_from(LAYOUTS), sizes=st.lists(st.integers(8, 70), min_size=3))
    def start(self, specs, sizes):
        sizes = [
            size // 4 if spec == STATE else size for spec, size in zip(specs, sizes, strict=False)
        ]
        self.cache, self.running = KVCacheManager(specs, sizes), []
        self.contents = [{} for _ in specs]  # slot -> the prefix that it was written for

    def pick(self, index):
        return self.running[index % len(self.running)]

    @precondition(lambda self: len(self.running) < 5)
    @rule(
        tenant=st.sampled_from("aab"),
        branches=st.sets(st.integers(0, 20), max_size=2),
        length=st.integers(0, LENGTH),
    )
    def match(self, tenant, branches, length):
        keys = np.isin(np.arange(LENGTH), list(branches)).astype(np.int64)
        kv = self.cache.match(tenant, keys[:length], LENGTH)
        assert kv.num_computed <= length
        if kv.is_early:
            self.cache.release(kv, keys)
        else:
            self.running.append(Running(tenant, keys, kv))

    @any_running
    @rule(index=which, amount=st.integers(1, 12))
    def allocate(self, index, amount):
        each = self.pick(index)
        start = each.kv.num_computed
        if amount := min(amount, LENGTH - start):
            paged = [group for group in self.cache.groups if group.spec != STATE]
            fits = all(group.num_available >= amount for group in paged)
            assert self.cache.allocate(each.kv, amount) == fits
            each.drafts *= not fits
            assert each.kv.num_computed == start + amount * fits
        for contents, own in zip(self.contents, each.kv.groups, strict=True):
            for position in range(start, each.kv.num_computed):
                contents[own.slots[position]] = each.prefix(position)

    @any_running
    @rule(index=which, amount=st.integers(1, 8), rejected=st.integers(0, 3), ahead=st.booleans())
    def draft(self, index, amount, rejected, ahead):
        """With `ahead`, the next step is given its token before the drafts are settled."""
        self.allocate(index, 1)
        each = self.pick(index)
        start, accepted = each.kv.num_computed, max(amount - rejected, 0)
        if amount > min(self.cache.num_draftable, LENGTH - 1 - start) or start == each.kv.node.end:
            return
        self.cache.allocate_drafts(each.kv, amount)
        for contents, own in zip(self.contents, each.kv.groups, strict=True):
            for position, slot in enumerate(own.drafted[0], start):
                contents[slot] = each.prefix(position) if position < start + accepted else None
        self.no_slot_is_lost_or_owned_twice()
        if ahead := ahead and self.cache.allocate(each.kv, 1):
            for contents, own in zip(self.contents, each.kv.groups, strict=True):
                contents[own.slots[start]] = each.prefix(start + accepted)
        self.cache.settle_drafts(each.kv, start, accepted)
        assert each.kv.num_computed == start + accepted + ahead
        each.drafts = accepted if ahead else each.drafts + accepted

    @any_running
    @rule(index=which)
    def publish(self, index):
        each = self.pick(index)
        if not self.cache.can_snapshot:
            self.cache.publish(each.kv, each.keys)
            return
        self.cache.snapshot(each.kv, each.keys)
        if self.cache.needs_snapshots:
            self.slide()
            if not self.cache.groups[-1].cached.is_locked(each.kv.node):
                return  # it found one there, or had no state to give
        other = self.cache.match(each.tenant, each.keys[: each.kv.num_computed], LENGTH)
        assert other.num_computed == each.kv.num_computed
        self.cache.release(other, each.keys)

    @rule()
    def slide(self):
        self.cache.slide([each.kv for each in self.running])
        for each in self.running:
            each.drafts = 0
            for group, own in zip(self.cache.groups, each.kv.groups, strict=True):
                most = group.max_kept(group.spec)
                assert most is None or each.kv.num_computed - own.start <= most

    @any_running
    @rule(index=which, amount=st.integers(0, 5))
    def truncate(self, index, amount):
        each = self.pick(index)
        length = each.kv.num_computed - amount
        try:
            self.cache.truncate(each.kv, length)
        except ValueError:
            assert length < each.kv.node.end or any(own.start for own in each.kv.groups)
            assert each.kv.num_computed == length + amount
        else:
            assert each.kv.num_computed == length
            each.keys[length : length + 1] += 2  # it goes on with another token
            each.drafts -= amount
            if each.drafts < 0 and self.cache.needs_snapshots:
                self.release(index)  # its state may be gone

    @any_running
    @rule(index=which)
    def release(self, index):
        each = self.pick(index)
        self.running.remove(each)
        self.cache.release(each.kv, each.keys)

    @rule(index=which, amount=st.integers(1, 12))
    def evict(self, index, amount):
        group = self.cache.groups[index % len(self.cache.groups)]
        amount, free = min(amount, group.cached.num_evictable), group.allocator.num_free
        group.evict(amount)
        assert group.allocator.num_free == free + amount

    @invariant()
    def no_slot_is_lost_or_owned_twice(self):
        audit(self.cache, [each.kv for each in self.running], self.tier)

    @invariant()
    def every_slot_that_a_next_token_needs_holds_its_prefix(self):
        for each in self.running:
            end = each.kv.num_computed
            for index, (group, own) in enumerate(
                zip(self.cache.groups, each.kv.groups, strict=True)
            ):
                assert own.start <= group.first_needed(end)
                first = max(end - 1 - each.drafts, 0) if group.spec == STATE else own.start
                for position in range(first, end):
                    assert self.contents[index][own.slots[position]] == each.prefix(position)

    @invariant()
    def every_cached_slot_holds_its_prefix(self):
        check_contents(self.cache, self.contents)

    def teardown(self):
        while getattr(self, "running", None):
            self.release(0)
        if hasattr(self, "cache"):
            self.cache.clear()
            assert_empty(self.cache, self.tier)


class TieredOperations(Operations):
    """The same, with offloads and loads that finish at any time and in any order."""

    @initialize(
        specs=st.sampled_from(LAYOUTS),
        sizes=st.lists(st.integers(8, 40), min_size=3),
        host=st.lists(st.integers(8, 120), min_size=3),
    )
    def start(self, specs, sizes, host):
        super().start(specs, sizes)
        host = host[: len(specs)]
        capacity = SimpleNamespace(device="none", host_pool_sizes=host, max_batch_tokens=8)
        self.tier, self.copies = HostTier(self.cache, capacity), LateCopies(self.contents, 0)
        self.seen = []

    @any_running
    @rule(index=which, are_finished=st.booleans())
    def end_and_offload(self, index, are_finished):
        self.seen.append(self.pick(index))
        self.allocate(index, 6)
        self.release(index)
        self.offload()
        if are_finished:
            self.tier.settle(self.copies.poll(wait=True))

    @rule()
    def offload(self):
        self.slide()
        self.tier.offload(each.kv for each in self.running)
        self.copies.begin(self.tier.take_copies())

    @precondition(lambda self: self.seen)
    @rule(index=which, evicts=st.booleans())
    def load(self, index, evicts):
        if evicts:
            self.cache.clear()
        each = self.seen[index % len(self.seen)]
        self.tier.load(each.tenant, each.keys, spare=0, promised=0)
        self.copies.begin(self.tier.take_copies())

    @precondition(lambda self: self.tier.transfers)
    @rule(index=which)
    def finish(self, index):
        transfer = [*self.tier.transfers.values()][index % len(self.tier.transfers)]
        self.tier.settle([self.copies.finish(transfer.copy.id)])
        if transfer.copy.is_load:
            node = transfer.target.node
            self.slide()
            assert {group.longest_hit(node) for group in self.cache.groups} == {transfer.length}

    @invariant()
    def every_host_slot_holds_its_prefix(self):
        check_contents(self.tier.host, self.copies.host)

    def teardown(self):
        if self.tier:
            self.tier.settle(self.copies.poll(wait=True))
            self.tier.clear()
        super().teardown()


TestOperations, TestTieredOperations = Operations.TestCase, TieredOperations.TestCase
TestTieredOperations.settings = settings(
    max_examples=100, stateful_step_count=80, derandomize=True, deadline=None
)
TestOperations.settings = settings(
    max_examples=250, stateful_step_count=80, derandomize=True, deadline=None
)


def start(cache, keys, chunk=10_000):
    """A running sequence that has computed `keys`."""
    keys = np.array(keys)
    kv = cache.match("", keys, len(keys))
    while amount := min(len(keys) - kv.num_computed, chunk):
        cache.slide([kv])
        assert cache.allocate(kv, amount)
        cache.publish(kv, keys)
    cache.slide([kv])
    return kv


def store(cache, keys, **options):
    cache.release(start(cache, keys, **options), np.array(keys))


def hit(cache, keys):
    kv = cache.match("", np.array(keys), len(keys))
    cache.release(kv, np.array(keys))
    return kv.num_computed


def test_the_audit_notices_a_leak():
    cache = KVCacheManager([FULL], [8])
    cache.groups[0].allocator.allocate(1)
    with pytest.raises(AssertionError, match="lost"):
        audit(cache, [])


def test_eviction_trims_the_oldest_unlocked_leaf():
    cache = KVCacheManager([FULL], [10])
    start(cache, [1] * 3)
    store(cache, [2] * 3)
    store(cache, [3] * 4)
    for _ in range(500):  # enough uses for the heap to be compacted
        store(cache, [2] * 3)
    start(cache, [4] * 3)
    assert [hit(cache, [key] * 4) for key in (1, 2, 3)] == [3, 3, 1]
    assert cache.num_used == 6


@pytest.mark.parametrize("specs", [[window(8)], [FULL, window(8)]], ids=["windowed", "mixed"])
def test_a_window_loses_the_start_of_a_prefix_first_and_its_end_still_hits(specs):
    cache = KVCacheManager(specs, [100] * len(specs))
    store(cache, range(60), chunk=16)
    assert hit(cache, range(30)) == 30
    store(cache, range(60))  # its end is again the most recently used
    evict_down_to(cache, 7, group=-1)
    assert [hit(cache, range(length)) for length in (30, 59, 60, 70)] == [0, 0, 60, 60]


def test_long_prompts_do_not_displace_the_windows_that_hits_need():
    cache = KVCacheManager([FULL, window(16)], [50_000, 2000])
    document = [1] * 3000
    questions = [[*document, *[key] * 500] for key in (2, 3, 4)]

    def flood(key):
        store(cache, [key] * 5000, chunk=100)

    store(cache, questions[0], chunk=100)
    flood(10)
    assert hit(cache, [*questions[0][:-5], 7]) == 3495  # the next turn
    assert hit(cache, questions[1]) == 0
    store(cache, questions[1], chunk=100)
    flood(11)
    assert hit(cache, questions[2]) == 3000


def test_usage_is_that_of_the_fullest_pool():
    cache = KVCacheManager([FULL, window(16), STATE], [400, 100, 1])
    start(cache, range(10))
    assert cache.num_used == 40


def test_prefixes_within_a_window_are_evicted_from_their_ends():
    cache, prefixes = KVCacheManager([window(100)], [125]), [[1] * 60, [2] * 60]
    for turn in range(10):
        prefix = prefixes[turn % 2]
        assert hit(cache, prefix) >= (55 if turn >= 2 else 0)
        store(cache, [*prefix, *[10 + turn] * 10])


def test_one_groups_shorter_hit_can_shorten_anothers_again():
    cache = KVCacheManager([window(8), window(4)], [99, 99])
    store(cache, range(40))
    leaf = cache.tree.match(cache.tree.root(""), np.arange(40))
    for group, start, end in [(cache.groups[0], 30, 36), (cache.groups[1], 27, 29)]:
        for node in cache.tree.between(leaf, start, end):
            group.evict_from(node, end - start)
    assert [group.longest_hit(leaf) for group in cache.groups] == [30, 40]
    assert hit(cache, range(40)) == 27


def test_a_recomputed_window_returns_to_the_tree_while_another_sequence_uses_the_prefix():
    cache, system = KVCacheManager([FULL, window(8)], [200, 100]), list(range(30))
    start(cache, [*system, *[100] * 30])
    evict_down_to(cache, 0, group=1)
    assert hit(cache, system) == 0
    store(cache, [*system, *[101] * 30], chunk=16)
    assert hit(cache, system) == 30


def test_cascade_groups_are_the_sequences_under_a_long_common_prefix():
    cache = KVCacheManager([FULL], [20_000])
    documents = [[1] * 50 + [2] * 3000, [1] * 50 + [3] * 4000]
    prompts = [[*documents[i % 2], 100 + i] for i in range(140)] + [[1] * 50 + [4], [5]]
    running = [start(cache, prompt) for prompt in prompts]
    lengths, groups = cache.shared_prefixes(running)
    assert lengths.tolist() == [3050, 4050] * 70 + [0, 0]
    assert sorted(groups[groups >= 0].tolist()) == list(range(140))
    assert all(len(set(lengths[group[group >= 0]])) == 1 for group in groups)
    assert cache.shared_prefixes(running[:3]) is None  # too little to save
