"""What each layer keeps in the KV cache. Nothing here imports torch."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import prod


@dataclass(frozen=True)
class CacheSpec:
    """One layer's cache."""

    kind: str  # picks the manager of its slots in `engine/kv_cache/registry.py`
    shapes: tuple[tuple[int, ...], ...]  # the shape of one slot in each of the layer's tensors
    window: int | None = None  # how many positions a token attends to, its own included


@dataclass(frozen=True)
class CacheGroup:
    """Layers with the same spec. They share a slot table, so a token has one slot in them all."""

    spec: CacheSpec
    layers: tuple[int, ...]

    def slot_bytes(self, itemsize: int) -> int:
        return len(self.layers) * sum(map(prod, self.spec.shapes)) * itemsize


def cache_groups(specs: Iterable[CacheSpec]) -> list[CacheGroup]:
    """Group a model's layers. The group that looks furthest back comes first."""
    layers: dict[CacheSpec, list[int]] = {}
    for index, spec in enumerate(specs):
        layers.setdefault(spec, []).append(index)
    groups = [CacheGroup(spec, tuple(indices)) for spec, indices in layers.items()]
    return sorted(groups, key=lambda group: -(group.spec.window or float("inf")))
