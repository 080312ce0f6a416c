"""The pool of KV slots, and the tree that remembers which prefix each slot belongs to.

A slot is always in exactly one place: the free list, a node of the tree, or a running sequence.
"""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

import numpy as np
from numpy.typing import NDArray

Keys = NDArray[np.int64]
Slots = NDArray[np.int32]


@dataclass(eq=False, slots=True)
class Node:
    """An edge's worth of consecutive positions. `end` is the length of the prefix it completes."""

    parent: "Node | None"
    keys: Keys
    slots: Slots
    end: int
    children: dict[int, "Node"] = field(default_factory=dict)  # by their first key
    locks: int = 0  # running sequences whose prefix includes it
    last_used: int = 0

    def path(self) -> Iterator["Node"]:
        """This node and its ancestors, without the root."""
        node = self
        while node.parent is not None:
            yield node
            node = node.parent

    def prefix_slots(self) -> Slots:
        return np.concatenate([node.slots for node in self.path()][::-1] or [self.slots])


class RadixCache:
    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.num_free = capacity
        self.num_evictable = 0  # slots in unlocked nodes
        self._free: Slots = np.arange(capacity, dtype=np.int32)[::-1].copy()  # a stack
        self._roots: dict[str, Node] = {}
        self._clock = count(1)
        # Unlocked leaves, oldest first. An entry is void once its node has been used again.
        self._leaves: list[tuple[int, int, Node]] = []

    @property
    def num_available(self) -> int:
        return self.num_free + self.num_evictable

    def allocate(self, amount: int) -> Slots:
        """Take slots, evicting if need be. Copy the result before the next call."""
        if amount > self.num_free:
            self._evict(amount - self.num_free)
        self.num_free -= amount
        return self._free[self.num_free : self.num_free + amount][::-1]

    def allocate_one(self) -> int:
        """As `allocate`, at a fraction of its cost, for the token that each answer adds a step."""
        if not self.num_free:
            self._evict(1)
        self.num_free -= 1
        return int(self._free.item(self.num_free))

    def free(self, slots: Slots) -> None:
        self._free[self.num_free : self.num_free + len(slots)] = slots[::-1]
        self.num_free += len(slots)

    def root(self, tenant: str) -> Node:
        """Tenants share no prefixes, so that none can detect another's prompts."""
        if tenant not in self._roots:
            self._roots[tenant] = Node(None, np.empty(0, np.int64), np.empty(0, np.int32), 0)
        return self._roots[tenant]

    def match(self, node: Node, keys: Keys) -> Node:
        """Follow `keys` down from `node`, which matches their start, to where the tree ends."""
        while node.end < len(keys) and (child := node.children.get(int(keys[node.end]))):
            ours = keys[node.end : child.end]
            differs = ours != child.keys[: len(ours)]
            common = int(differs.argmax()) if differs.any() else len(ours)
            if common < len(child.keys):
                return self._split(node, child, common)
            node = child
        return node

    def add_child(self, parent: Node, keys: Keys, slots: Slots) -> Node:
        """Hand slots to the tree, as an unlocked leaf. No child may begin with the same key."""
        child = Node(parent, keys.copy(), slots.copy(), parent.end + len(keys))
        parent.children[int(keys[0])] = child
        self.num_evictable += len(slots)
        return child

    def move_lock(self, old: Node | None, new: Node | None) -> None:
        """Protect the prefix that ends at `new` from eviction, instead of the one at `old`."""
        for node in new.path() if new else ():
            if not node.locks:
                self.num_evictable -= len(node.slots)
            node.locks += 1
        now = next(self._clock)
        for node in old.path() if old else ():
            node.locks -= 1
            node.last_used = now
            if not node.locks:
                self.num_evictable += len(node.slots)
        if old:
            self._offer(old)

    def clear(self) -> None:
        """Forget every prefix that no running sequence needs."""
        self._evict(self.num_evictable)

    def nodes(self) -> Iterator[Node]:
        stack = list(self._roots.values())
        while stack:
            children = stack.pop().children.values()
            stack.extend(children)
            yield from children

    def free_slots(self) -> Slots:
        return self._free[: self.num_free]

    def _split(self, parent: Node, node: Node, length: int) -> Node:
        """Cut a node in two. It stays the lower half, so that references to it remain right."""
        upper = Node(
            parent,
            node.keys[:length].copy(),
            node.slots[:length].copy(),
            parent.end + length,
            children={int(node.keys[length]): node},
            locks=node.locks,
            last_used=node.last_used,
        )
        parent.children[int(node.keys[0])] = upper
        node.parent, node.keys, node.slots = upper, node.keys[length:], node.slots[length:]
        return upper

    def _offer(self, node: Node) -> None:
        if not _is_evictable(node):
            return
        heapq.heappush(self._leaves, (node.last_used, next(self._clock), node))
        # A live entry stands for at least one slot, so beyond that number the rest are void.
        if len(self._leaves) > 2 * self.num_evictable + 64:
            live = {entry[2]: entry for entry in self._leaves if _is_live(entry)}
            self._leaves = sorted(live.values())

    def _evict(self, amount: int) -> None:
        """Free exactly `amount` slots from the ends of the least recently used leaves."""
        while amount:
            if not _is_live(self._leaves[0]):
                heapq.heappop(self._leaves)
                continue
            leaf = self._leaves[0][2]
            first_key, keep = int(leaf.keys[0]), max(len(leaf.slots) - amount, 0)
            evicted = leaf.slots[keep:]
            self.free(evicted)
            self.num_evictable -= len(evicted)
            amount -= len(evicted)
            leaf.keys, leaf.slots = leaf.keys[:keep], leaf.slots[:keep]
            leaf.end -= len(evicted)
            if not keep and (parent := leaf.parent):
                del parent.children[first_key]
                leaf.parent = None
                self._offer(parent)


def _is_evictable(node: Node) -> bool:
    return node.parent is not None and not node.locks and not node.children


def _is_live(entry: tuple[int, int, Node]) -> bool:
    last_used, _, node = entry
    return _is_evictable(node) and node.last_used == last_used
