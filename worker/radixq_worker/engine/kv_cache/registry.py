"""The manager for each `CacheSpec.kind`."""

from collections.abc import Mapping

from radixq_worker.engine.kv_cache.full_attention import FullAttentionManager
from radixq_worker.engine.kv_cache.group import GroupManager
from radixq_worker.engine.kv_cache.sliding_window import SlidingWindowManager

GROUP_MANAGERS: Mapping[str, type[GroupManager]] = {
    "full_attention": FullAttentionManager,
    "sliding_window": SlidingWindowManager,
}
