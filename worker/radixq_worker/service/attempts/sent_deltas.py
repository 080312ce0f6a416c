"""The deltas that a plain stream has sent, kept in case its gateway misses some."""

from collections.abc import Iterator, Mapping

import msgspec

from radixq_shared.deltas import Delta


class SentDeltas:
    """They are kept encoded, which takes far less memory."""

    def __init__(self) -> None:
        self._encoded: list[bytes] = []

    def add(self, delta: Delta) -> None:
        self._encoded.append(msgspec.msgpack.encode(delta))

    def since(self, offsets: Mapping[int, int]) -> Iterator[Delta]:
        """Those at or after each choice's offset, in the order in which they were sent."""
        deltas = map(msgspec.msgpack.Decoder(Delta).decode, self._encoded)
        return (delta for delta in deltas if delta.offset >= offsets.get(delta.choice, 0))
