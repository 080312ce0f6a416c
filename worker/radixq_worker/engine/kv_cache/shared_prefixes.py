"""Finds decoding sequences whose common prefix is worth reading once: cascade attention."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from radixq_worker.engine.kv_cache.radix_tree import Node
from radixq_worker.engine.plan import GROUP_CAPACITY, PrefixGroups, max_groups

# A group costs about as much as this many keys read by one sequence, and a step with any groups
# pays for two more launches in each layer.
MIN_GROUP_SAVING = 2048
MIN_STEP_SAVING = 16384


class SharedPrefixFinder:
    """Most steps decode the same sequences as the step before, so it remembers its last answer."""

    def __init__(self) -> None:
        self._asked: tuple[list[Node], list[int]] = [], []
        self._groups: PrefixGroups | None = None

    def find(self, nodes: list[Node]) -> PrefixGroups | None:
        asked = nodes, [node.end for node in nodes]  # a leaf may be trimmed between two users
        if asked != self._asked:
            self._asked, self._groups = asked, _find_groups(nodes)
        return self._groups


def _find_groups(nodes: Sequence[Node | None]) -> PrefixGroups | None:
    """Group sequences, each given as its last node in the tree, by their best common ancestor."""
    members: defaultdict[Node, list[int]] = defaultdict(list)
    for index, node in enumerate(nodes):
        best, best_saving = None, MIN_GROUP_SAVING - 1
        while node is not None:
            if (saving := (node.users - 1) * node.end) > best_saving:
                best, best_saving = node, saving
            node = node.parent
        if best is not None:
            members[best].append(index)

    candidates = [
        ((len(group) - 1) * node.end, node.end, group)
        for node, indices in members.items()
        for group in (
            indices[i : i + GROUP_CAPACITY] for i in range(0, len(indices), GROUP_CAPACITY)
        )
    ]
    worthwhile = [candidate for candidate in candidates if candidate[0] >= MIN_GROUP_SAVING]
    chosen = sorted(worthwhile, reverse=True)[: max_groups(len(nodes))]
    if sum(saving for saving, _, _ in chosen) < MIN_STEP_SAVING:
        return None
    lengths = np.zeros(len(nodes), np.int32)
    groups = np.full((len(chosen), GROUP_CAPACITY), -1, np.int32)
    for row, (_, length, group) in zip(groups, chosen, strict=True):
        row[: len(group)] = group
        lengths[group] = length
    return PrefixGroups(lengths, groups)
