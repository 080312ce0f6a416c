"""The scheduler's interface to the KV cache: the radix tree, and a manager for each cache group."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from radixq_worker.engine.kv_cache.radix_tree import Keys, Node, RadixTree
from radixq_worker.engine.kv_cache.recurrent_state import RecurrentStateManager
from radixq_worker.engine.kv_cache.registry import GROUP_MANAGERS
from radixq_worker.engine.kv_cache.shared_prefixes import SharedPrefixFinder
from radixq_worker.engine.plan import PrefixGroups
from radixq_worker.models.cache_spec import CacheSpec

# A snapshot that saves fewer tokens than this is not worth a step, to take it or to wait for it.
MIN_SNAPSHOT_GAIN = 16
# Another question or turn is likely to part from a prompt within this many tokens of its end.
PROMPT_TAIL = 256


@dataclass(eq=False, slots=True)
class Allocation:
    """What one running sequence has in the cache, from `match` until `release`."""

    groups: list[Any]  # the `GroupAllocation` that each group's manager gave it
    node: Node  # where its published positions end
    num_computed: int  # positions that have been given slots, whether or not their step has run
    num_matched: int  # how far the tree had its keys. Its hit may have been shorter.
    last_snapshot: int  # where its hit ended, or where it has taken a snapshot since
    is_early: bool = False  # it should be released, and matched again for the next step
    is_offloaded: bool = False  # the host tier has been given its prompt


class KVCacheManager:
    def __init__(self, specs: Sequence[CacheSpec], pool_sizes: Sequence[int]) -> None:
        self.tree = RadixTree()
        self.groups = [
            GROUP_MANAGERS[spec.kind](spec, size, self.tree)
            for spec, size in zip(specs, pool_sizes, strict=True)
        ]
        # The groups that keep only part of a sequence, by index, with the most that they keep.
        kept = [group.max_kept(group.spec) for group in self.groups]
        self._bounded = {index: most for index, most in enumerate(kept) if most is not None}
        self._recurrent = {
            index: group
            for index, group in enumerate(self.groups)
            if isinstance(group, RecurrentStateManager)
        }
        self._shared_prefixes = SharedPrefixFinder()

    @property
    def num_used(self) -> int:
        """What running sequences own or lock of the fullest pool of keys and values, as that
        share of the first pool."""
        size = self.groups[0].allocator.capacity
        pools = (each for each in self.groups if not each.spec.is_state)
        return size - min(each.num_available * size // each.allocator.capacity for each in pools)

    @property
    def num_available(self) -> int:
        """How many more positions could be given slots."""
        return min([group.num_positions for group in self.groups])

    @property
    def num_draftable(self) -> int:
        """How many more drafts could be given slots."""
        return min([group.num_spare for group in self.groups])

    @property
    def needs_snapshots(self) -> bool:
        """Whether a hit can end only where `snapshot` or `release` was called."""
        return bool(self._recurrent)

    @property
    def can_snapshot(self) -> bool:
        return all(group.num_spare > 0 for group in self._recurrent.values())

    def longest_hit(self, namespace: str, keys: Keys) -> tuple[Node, Node]:
        """Where the longest prefix that every group can supply ends, and where the keys do."""
        node = matched = self.tree.match(self.tree.root(namespace), keys)
        while (length := min([group.longest_hit(node) for group in self.groups])) < node.end:
            node = self.tree.cut(node, length)
        return node, matched

    def match(self, namespace: str, keys: Keys, max_length: int) -> Allocation:
        """Start a sequence on the longest prefix of `keys` that every group can supply."""
        node, matched = self.longest_hit(namespace, keys)
        self.tree.add_user(node)
        groups = [each.take_hit(node, max_length) for each in self.groups]
        # Where later hits are likely to end: where this one did or could have, and in the tail.
        ends = (
            (node.end, node.end),
            (matched.end, matched.end),
            (len(keys) - PROMPT_TAIL, max_length),
        )
        for index in self._bounded:
            first_needed = self.groups[index].first_needed
            groups[index].wanted = [range(first_needed(first), last) for first, last in ends]
        # Snapshots are locked for one step, so a shortage of states passes by itself.
        is_early = any(
            each.num_spare < 0
            or each.longest_hit_after_step(matched) >= each.longest_hit(matched) + MIN_SNAPSHOT_GAIN
            for each in self._recurrent.values()
        )
        return Allocation(groups, node, node.end, matched.end, node.end, is_early)

    def has_room(self, allocation: Allocation, length: int, spare: int, promised: int) -> bool:
        """Whether the sequence could grow to `length`, in chunks however small, and still leave
        `spare` slots in each group. Groups that keep every position also leave `promised`."""
        for index, (group, own) in enumerate(zip(self.groups, allocation.groups, strict=True)):
            peak = min(length - own.start, self._bounded.get(index, length) + 1)
            left = spare if index in self._bounded else spare + promised
            if peak - (allocation.num_computed - own.start) + left > group.num_positions:
                return False
        return True

    def fit_chunk(self, amount: int, spare: int) -> int:
        """Shrink a chunk so that it leaves `spare` slots in each group."""
        return min(amount, max(self.num_available - spare, 1))

    def allocate(self, allocation: Allocation, amount: int) -> bool:
        """Give slots to the next `amount` positions, with eviction. False if too few are left."""
        own, start = allocation.groups, allocation.num_computed
        for index, group in enumerate(self.groups):
            if group.allocator.num_free < amount and not group.fits(own[index], start, amount):
                return False
        for index, group in enumerate(self.groups):
            group.allocate(own[index], start, amount)
        allocation.num_computed += amount
        return True

    def allocate_drafts(self, allocation: Allocation, amount: int) -> None:
        """Give each of a step's drafts a slot of its own. Check `num_draftable` first."""
        for group, own in zip(self.groups, allocation.groups, strict=True):
            own.drafted.append(group.take(amount))

    def settle_drafts(self, allocation: Allocation, start: int, accepted: int) -> None:
        """Of the earliest step's drafts, put so many at the positions from `start` on, and free
        the rest. A position that the next step has been given moves up behind them."""
        for group, own in zip(self.groups, allocation.groups, strict=True):
            slots = own.drafted.pop(0)
            group.insert(own, start, allocation.num_computed, slots[:accepted])
            group.allocator.free(slots[accepted:])
        allocation.num_computed += accepted

    def publish(self, allocation: Allocation, keys: Keys) -> None:
        """Let other sequences match the computed positions. `keys` must cover them."""
        start = allocation.node.end
        if start == allocation.num_computed:
            return
        leaf = allocation.node = self.tree.insert(allocation.node, keys[: allocation.num_computed])
        self.tree.add_user(leaf, start)
        for group, own in zip(self.groups, allocation.groups, strict=True):
            group.publish(own, leaf, start)

    def snapshot(self, allocation: Allocation, keys: Keys) -> None:
        """Publish, and let hits end here from the next step on. Check `can_snapshot` first."""
        self.publish(allocation, keys)
        for index, group in self._recurrent.items():
            group.snapshot(allocation.groups[index], allocation.node)
        allocation.last_snapshot = allocation.num_computed

    def slide(self, allocations: Iterable[Allocation]) -> None:
        """Let go of the slots that the sequences' next tokens do not need. Call it between steps,
        because a step's own allocations must not take a slot that the step reads."""
        if not self._bounded:
            return
        for recurrent in self._recurrent.values():
            recurrent.begin_step()
        for allocation in allocations:
            for index in self._bounded:
                group, own = self.groups[index], allocation.groups[index]
                if (start := group.first_kept(allocation.num_computed)) > own.start:
                    group.slide(own, allocation.node, start)

    def truncate(self, allocation: Allocation, length: int) -> None:
        """Take back the positions from `length` on. None may have been published or slid past."""
        pairs = list(zip(self.groups, allocation.groups, strict=True))
        has_slid = any(group.first_needed(length) < own.start for group, own in pairs)
        if has_slid or not allocation.node.end <= length <= allocation.num_computed:
            raise ValueError(f"A sequence cannot be truncated to {length} positions.")
        for group, own in pairs:
            group.truncate(own, length, allocation.num_computed)
        allocation.num_computed = length

    def release(self, allocation: Allocation, keys: Keys) -> None:
        """End a sequence. What it has computed stays cached."""
        self.publish(allocation, keys)
        for group, own in zip(self.groups, allocation.groups, strict=True):
            group.release(own, allocation.node)
            while own.drafted:
                group.allocator.free(own.drafted.pop())
        self.tree.remove_user(allocation.node)

    def clear(self) -> None:
        """Evict every slot that no running sequence needs."""
        for group in self.groups:
            group.evict(group.cached.num_evictable)

    def shared_prefixes(self, allocations: Sequence[Allocation]) -> PrefixGroups | None:
        if len(self._bounded) == len(self.groups):
            return None  # only full attention reads a whole prefix
        return self._shared_prefixes.find([allocation.node for allocation in allocations])
