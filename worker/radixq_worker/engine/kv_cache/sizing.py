"""How many slots each cache group gets, and how long a sequence they allow."""

from collections.abc import Sequence

from radixq_worker.engine.kv_cache.registry import GROUP_MANAGERS
from radixq_worker.models.cache_spec import CacheSpec


def pool_sizes(
    specs: Sequence[CacheSpec], kv_tokens: int, max_running: int, max_batch_tokens: int
) -> tuple[int, ...]:
    """The first group gets `kv_tokens` slots. A later group that keeps only part of a sequence
    gets half as many, or what all rows and one step can use if that is more."""

    def size(spec: CacheSpec) -> int:
        if (kept := _max_kept(spec)) is None:
            return kv_tokens
        return min(max(kv_tokens // 2, max_running * kept + max_batch_tokens), kv_tokens)

    return kv_tokens, *map(size, specs[1:])


def max_length(specs: Sequence[CacheSpec], sizes: Sequence[int], context_length: int) -> int:
    """A pool sets no limit if it has room for what a sequence keeps and one token more."""
    pools = zip(map(_max_kept, specs), sizes, strict=True)
    return min([context_length, *(size for kept, size in pools if kept is None or size <= kept)])


def _max_kept(spec: CacheSpec) -> int | None:
    return GROUP_MANAGERS[spec.kind].max_kept(spec)
