"""One cache group's slots. A subclass says which positions the group's layers need.

A slot is always in exactly one place: free, in the tree, or owned by one running sequence.
"""

from abc import ABC, abstractmethod
from typing import Generic, TypeVar

import numpy as np

from radixq_worker.engine.kv_cache.allocator import SlotAllocator, Slots
from radixq_worker.engine.kv_cache.cached_slots import CachedSlots
from radixq_worker.engine.kv_cache.radix_tree import Node, RadixTree
from radixq_worker.models.cache_spec import CacheSpec

# A full pool evicts at least this share at once, since evicting hundreds takes no longer than one.
MIN_EVICTION = 1 / 2048


class GroupAllocation:
    """A running sequence's slots in one group, by position."""

    __slots__ = ("drafted", "in_tree", "slots", "start", "wanted")

    def __init__(self, max_length: int, start: int) -> None:
        self.start = start  # the positions before it have no slots
        self.slots: Slots = np.empty(max_length, np.int32)
        self.in_tree = np.zeros(max_length, bool)  # otherwise the sequence owns the slot
        self.wanted: list[range] = []  # the positions that later hits are likely to need
        self.drafted: list[Slots] = []  # for each unsettled step. They have no positions yet.

    def owned(self, end: int) -> Slots:
        return self.slots[self.start : end][~self.in_tree[self.start : end]]


Own = TypeVar("Own", bound=GroupAllocation)


class GroupManager(ABC, Generic[Own]):
    """Unless a subclass says otherwise, every position has a slot of its own."""

    def __init__(self, spec: CacheSpec, capacity: int, tree: RadixTree) -> None:
        self.spec = spec
        self.allocator = SlotAllocator(capacity)
        self.cached = CachedSlots(self.allocator, self.can_evict)
        self.tree = tree
        tree.listeners.append(self.cached)

    @staticmethod
    @abstractmethod
    def max_kept(spec: CacheSpec) -> int | None:
        """The most slots that a sequence keeps between steps, or None if it keeps them all."""

    @abstractmethod
    def first_needed(self, position: int) -> int:
        """The first position that the token at `position` attends to."""

    @abstractmethod
    def can_evict(self, node: Node) -> bool:
        """Whether an unlocked node may lose its slots now."""

    @abstractmethod
    def evict_from(self, node: Node, amount: int) -> None:
        """Free at least one of the node's slots, and at most `amount`."""

    def first_kept(self, position: int) -> int:
        """The first position whose slot a sequence keeps when it gets to `position`."""
        return self.first_needed(position)

    @property
    def num_available(self) -> int:
        return self.allocator.num_free + self.cached.num_evictable

    @property
    def num_spare(self) -> int:
        """The available slots that are not set aside for a running sequence."""
        return self.num_available

    @property
    def num_positions(self) -> int:
        """How many more positions could be given slots."""
        return self.num_available

    def num_to_leave(self, spare: int, promised: int) -> int:
        """The slots that running sequences need: `spare` for their next tokens, and `promised`
        for the rest of their prompts."""
        return spare + (promised if self.max_kept(self.spec) is None else 0)

    def longest_hit(self, node: Node) -> int:
        """The last position on the node's path where all that a token attends to is cached."""
        end = node.end
        for each in node.path():
            entry = self.cached.entries.get(each)
            first_cached = each.end - (len(entry.slots) if entry else 0)
            if first_cached <= self.first_needed(end):
                break
            if first_cached > each.start:  # a gap, so the hit must end before it
                end = each.start
        return end

    def take_hit(self, node: Node, max_length: int) -> GroupAllocation:
        own = GroupAllocation(max_length, self.first_needed(node.end))
        for each in self.tree.between(node, own.start, node.end):
            own.slots[each.start : each.end] = self.cached.lock(each)
            own.in_tree[each.start : each.end] = True
        return own

    def fits(self, own: Own, start: int, amount: int) -> bool:
        return self.num_available >= amount

    def allocate(self, own: Own, start: int, amount: int) -> None:
        if self.allocator.num_free < amount:
            self.make_room(amount)
        if amount == 1:
            own.slots[start] = self.allocator.allocate_one()
        else:
            own.slots[start : start + amount] = self.allocator.allocate(amount)

    def take(self, amount: int) -> Slots:
        """Slots that belong to no position yet, for a copy or for drafts to write."""
        if self.allocator.num_free < amount:
            self.make_room(amount)
        return self.allocator.allocate(amount).copy()

    def adopt(self, node: Node, slots: Slots) -> None:
        """Lock the node, and give it these slots from `take`, unless others read its own."""
        if self.cached.is_locked(node):
            self.cached.lock(node)
            self.allocator.free(slots)
        else:
            self.cached.put(node, slots)

    def insert(self, own: Own, start: int, end: int, slots: Slots) -> None:
        """Give `slots` the positions from `start` on, and move `start:end` up behind them."""
        own.slots[start : end + len(slots)] = np.concatenate([slots, own.slots[start:end]])

    def publish(self, own: Own, leaf: Node, start: int) -> None:
        """Lock the leaf's path from `start` on, and hand the tree the sequence's slots for it."""
        for node in self.tree.between(leaf, max(start, own.start), leaf.end):
            if self.cached.is_locked(node):  # others read those slots, so we keep our own copy
                self.cached.lock(node)
            else:
                self.cached.put(node, own.slots[node.start : node.end])
                own.in_tree[node.start : node.end] = True

    def slide(self, own: Own, node: Node, start: int) -> None:
        """Let go of the positions before `start`. `node` is the end of the published ones."""
        if own.start < (end := min(start, node.end)):
            for bound in (each for span in own.wanted for each in (span.start, span.stop)):
                if own.start < bound < end:
                    self.tree.cut(node, bound)
            for each in self.tree.between(node, own.start, end):
                self.cached.unlock(each, any(each.start in span for span in own.wanted))
        self.allocator.free(own.owned(start))
        own.start = start

    def truncate(self, own: Own, length: int, end: int) -> None:
        self.allocator.free(own.slots[length:end])

    def release(self, own: Own, node: Node) -> None:
        """Let go of a sequence that is published up to `node`, where it ends."""
        # The deepest node becomes the oldest, so that shared prefixes are evicted last.
        for each in reversed(self.tree.between(node, own.start, node.end)):
            self.cached.unlock(each)
        self.allocator.free(own.owned(node.end))

    def make_room(self, amount: int, least_share: float = MIN_EVICTION) -> None:
        least = min(int(self.allocator.capacity * least_share), self.cached.num_evictable)
        self.evict(max(amount - self.allocator.num_free, least))

    def evict(self, amount: int) -> None:
        """Free exactly `amount` cached slots, from the least recently used nodes."""
        target = self.allocator.num_free + amount
        while missing := target - self.allocator.num_free:
            self.evict_from(self.cached.least_recently_used(), missing)
