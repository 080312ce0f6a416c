"""Checking a KV cache manager's books, and making it evict."""

from collections import Counter

import numpy as np


def audit(cache, running, tier=None):
    """Every slot is in exactly one place, and every count is right. `running` are the
    allocations that have not been released."""
    transfers = list(tier.transfers.values()) if tier else []
    loads = [each for each in transfers if each.copy.is_load]
    _audit(cache, running, [each.target for each in loads])
    if tier:
        _audit(tier.host, [], [each.source or each.target for each in transfers])


def _audit(cache, running, claims):
    nodes = set(cache.tree.nodes())
    users = Counter(node for each in (*running, *claims) for node in each.node.path())
    for node in nodes:
        assert node.users == users[node]
        assert (node.start, node.end) == (node.parent.end, node.start + len(node.keys))
        is_needed = node.users or node.children
        assert is_needed or any(group.cached.has_slots(node) for group in cache.groups)

    for index, group in enumerate(cache.groups):
        entries = group.cached.entries
        owned = [each.groups[index].owned(each.num_computed) for each in running]
        places = [group.allocator.free_slots(), *(e.slots for e in entries.values()), *owned]
        places += [slots for each in running for slots in each.groups[index].drafted]
        places += [claim.owned[index] for claim in claims]
        everything = np.arange(group.allocator.capacity)
        assert np.array_equal(np.sort(np.concatenate(places)), everything), "lost or owned twice"
        assert entries.keys() <= nodes
        locks = Counter(node for each in running for node in _locked(each, index))
        for claim in claims:
            spans = claim.locked[index]
            locks.update(n for n in claim.node.path() if any(n.start in span for span in spans))
        assert locks == {node: entry.locks for node, entry in entries.items() if entry.locks}
        if group.spec.kind == "recurrent_state":
            assert all(len(entry.slots) == 1 for entry in entries.values())
            assert group.num_spare == group.num_available - sum(not len(each) for each in owned)
        else:
            assert all(len(entries[node].slots) == len(node.keys) for node in locks)
        unlocked = sum(len(entry.slots) for entry in entries.values() if not entry.locks)
        assert group.cached.num_evictable == unlocked
        backlog = [entry for node, entry in entries.items() if node in group.cached.backlog]
        assert group.cached.backlog.num_slots == sum(len(e.slots) for e in backlog if not e.locks)


def _locked(allocation, index):
    own = allocation.groups[index]
    needed = [node for node in allocation.node.path() if node.end > own.start]
    return [node for node in needed if node in getattr(own, "snapshots", needed)]


def evict_down_to(cache, slots, group=0):
    """Leave so many cached slots in a group."""
    cache.groups[group].evict(cache.groups[group].cached.num_evictable - slots)


def assert_empty(cache, tier=None):
    for each in (cache, tier.host) if tier else (cache,):
        assert all(g.allocator.num_free == g.allocator.capacity for g in each.groups)
        assert not list(each.tree.nodes())
