"""Layers that fold every position into one state, such as gated delta nets.

A slot holds the state after one token. A running sequence owns one slot, and updates it in place.
A *snapshot* is a slot in the tree, with the state at the end of its node. Nothing writes there
again: whoever goes on from a snapshot reads it, and writes to a slot of its own.
"""

import sys
from collections.abc import Iterable

import numpy as np

from radixq_worker.engine.kv_cache.allocator import Slots
from radixq_worker.engine.kv_cache.group import GroupAllocation, GroupManager
from radixq_worker.engine.kv_cache.radix_tree import Node, RadixTree
from radixq_worker.models.cache_spec import CacheSpec


class StateAllocation(GroupAllocation):
    """In `slots`, every position of a chunk has the slot that its last token writes."""

    __slots__ = ("snapshots", "states")

    def __init__(self, max_length: int, start: int) -> None:
        super().__init__(max_length, start)
        self.states: dict[int, int] = {}  # the slots that it owns, by position
        self.snapshots: list[Node] = []  # those that it has locked

    def owned(self, end: int) -> Slots:
        return np.array([slot for at, slot in self.states.items() if at < end], np.int32)


class RecurrentStateManager(GroupManager[StateAllocation]):
    """A slot is set aside for each sequence that owns none, so its next chunk always has one."""

    def __init__(self, spec: CacheSpec, capacity: int, tree: RadixTree) -> None:
        super().__init__(spec, capacity, tree)
        self._owed: set[StateAllocation] = set()
        # The snapshots of the step that is being planned. A step's sequences run side by side,
        # so none of them can read these.
        self._unwritten: set[Node] = set()

    @staticmethod
    def max_kept(spec: CacheSpec) -> int:
        return 1

    def first_needed(self, position: int) -> int:
        return max(position - 1, 0)

    def can_evict(self, node: Node) -> bool:
        return True

    def evict_from(self, node: Node, amount: int) -> None:
        self.cached.drop_first(node, 1)
        self.tree.prune(node)

    @property
    def num_spare(self) -> int:
        return self.num_available - len(self._owed)

    @property
    def num_positions(self) -> int:
        return sys.maxsize

    def num_to_leave(self, spare: int, promised: int) -> int:
        return 0  # `num_spare` allows for them

    def longest_hit(self, node: Node) -> int:
        for each in node.path():
            if self.cached.has_slots(each) and each not in self._unwritten:
                return each.end
        return 0

    def longest_hit_after_step(self, node: Node) -> int:
        return next((each.end for each in node.path() if self.cached.has_slots(each)), 0)

    def take_hit(self, node: Node, max_length: int) -> StateAllocation:
        own = StateAllocation(max_length, self.first_needed(node.end))
        if node.end:
            own.slots[own.start] = self.cached.lock(node)[0]
            own.snapshots.append(node)
        self._owed.add(own)
        return own

    def fits(self, own: StateAllocation, start: int, amount: int) -> bool:
        return start - 1 in own.states or self.num_available > 0

    def allocate(self, own: StateAllocation, start: int, amount: int) -> None:
        slot = own.states.pop(start - 1, None)
        if slot is None:
            slot = self._new_slot(own, start)
        own.states[start + amount - 1] = slot
        if amount == 1:
            own.slots[start] = slot
        else:
            own.slots[start : start + amount] = slot

    def insert(self, own: StateAllocation, start: int, end: int, slots: Slots) -> None:
        super().insert(own, start, end, slots)
        own.states = {at + len(slots) * (at >= start): slot for at, slot in own.states.items()}
        own.states.update(enumerate(slots.tolist(), start))

    def publish(self, own: StateAllocation, leaf: Node, start: int) -> None:
        """States are too large to keep at the end of every chunk. Only `snapshot` keeps one."""

    def snapshot(self, own: StateAllocation, node: Node) -> None:
        """Give the tree the state at the node's end, which the step being planned computes."""
        if self._hand_over(own, node):
            self._unwritten.add(node)
            self._owed.add(own)

    def begin_step(self) -> None:
        self._unwritten.clear()

    def slide(self, own: StateAllocation, node: Node, start: int) -> None:
        own.start = start
        while own.snapshots and own.snapshots[0].end <= start:
            self.cached.unlock(own.snapshots.pop(0))
        if len(own.states) > 1 or own in self._owed:
            self._free(own, [position for position in own.states if position < start])

    def truncate(self, own: StateAllocation, length: int, end: int) -> None:
        """A state that was updated in place is lost, and its sequence can then only be released."""
        self._free(own, [position for position in own.states if position >= length])
        if not own.states:
            self._owed.add(own)

    def release(self, own: StateAllocation, node: Node) -> None:
        self._hand_over(own, node)
        for each in own.snapshots:
            self.cached.unlock(each)
        self._free(own, list(own.states))
        self._owed.discard(own)

    def _new_slot(self, own: StateAllocation, start: int) -> int:
        has_snapshot = bool(own.snapshots) and own.snapshots[-1].end == start
        if start and not has_snapshot and start - 1 not in own.states:
            raise ValueError(f"The state before position {start} has been overwritten.")
        self._owed.discard(own)
        if not self.allocator.num_free:
            self.evict(1)
        return self.allocator.allocate_one()

    def _hand_over(self, own: StateAllocation, node: Node) -> bool:
        if node.end - 1 not in own.states or self.cached.has_slots(node):
            return False
        self.cached.put(node, np.array([own.states.pop(node.end - 1)], np.int32))
        own.snapshots.append(node)
        return True

    def _free(self, own: StateAllocation, positions: Iterable[int]) -> None:
        self.allocator.free(np.array([own.states.pop(each) for each in positions], np.int32))
