"""A stored outcome that is too large to decode at once.

Its choices and its logprobs stay in a `Spool`, and are decoded a few at a time as they are used.
They are found by their first members' names. No string can imitate those, because JSON escapes the
quotes in a string.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import accumulate, pairwise
from typing import TypeVar, overload

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection

from radixq_shared.jobs import Choice, Outcome, TokenLogprobs
from radixq_shared.store.schema import job_contents, jobs
from radixq_shared.store.sql import slow_reads
from radixq_shared.store.sql.spool import PIECE_BYTES, Spool

LARGE_BYTES = 1 << 20
IS_LARGE = jobs.c.outcome_bytes > LARGE_BYTES

T = TypeVar("T")
_DecodeBlock = Callable[[range], list[TokenLogprobs]]

_CHOICE, _AFTER_CHOICES = b'{"text":', b'],"usage":'
_ENTRY, _ECHO = b'{"chosen":', b'"echo":'  # an entry of logprobs has no other brace inside it


def read(connection: Connection, job_id: str, tenant: str) -> Outcome | None:
    """None if the outcome has just been removed."""
    slow_reads.announce(connection, tenant)
    spool = Spool(connection, job_contents.c.outcome, job_id)
    slow_reads.count(connection, spool)
    if not spool.size:
        return None
    end = spool.find(_AFTER_CHOICES, 0, spool.size)
    starts = [spool.find(_CHOICE, 0, end)]
    while starts[-1] < end:
        starts.append(spool.find(_CHOICE, starts[-1] + 1, end))
    decode_block = lru_cache(2)(partial(_decode_block, spool))
    choices = [_StoredChoice(spool, range(*ends)) for ends in pairwise(starts)]
    rest = spool.read(range(starts[0])) + spool.read(range(end, spool.size))
    outcome = msgspec.json.decode(rest, type=Outcome)
    decode = lru_cache(1)(lambda index: choices[index].decode(decode_block))
    return replace(outcome, choices=_LazyList(decode, range(len(choices))))


class _LazyList(Sequence[T]):
    """Its slices are lazy too."""

    def __init__(self, item: Callable[[int], T], indexes: range) -> None:
        self._item = item
        self._indexes = indexes

    def __len__(self) -> int:
        return len(self._indexes)

    def __iter__(self) -> Iterator[T]:
        return map(self._item, self._indexes)

    @overload
    def __getitem__(self, index: int) -> T: ...

    @overload
    def __getitem__(self, index: slice) -> Sequence[T]: ...

    def __getitem__(self, index: int | slice) -> T | Sequence[T]:
        if isinstance(index, slice):
            return _LazyList(self._item, self._indexes[index])
        return self._item(self._indexes[index])


class _StoredChoice:
    """Where a choice's logprobs are, where its echo's are, and where the rest of it is."""

    def __init__(self, spool: Spool, span: range) -> None:
        self._spool = spool
        echo = spool.find(_ECHO, span.start, span.stop)
        self._own = _StoredLogprobs(spool, range(span.start, echo))
        self._echoed = _StoredLogprobs(spool, range(echo, span.stop))
        self._rest = [
            range(span.start, self._own.span.start),
            range(self._own.span.stop, self._echoed.span.start),
            range(self._echoed.span.stop, span.stop),
        ]

    def decode(self, decode_block: _DecodeBlock) -> Choice:
        rest = b"".join(map(self._spool.read, self._rest)).removesuffix(b",")
        choice = msgspec.json.decode(rest, type=Choice)
        if self._own.span:
            choice = replace(choice, logprobs=self._own.entries(decode_block))
        if choice.echo:
            echo = replace(choice.echo, logprobs=self._echoed.entries(decode_block))
            choice = replace(choice, echo=echo)
        return choice


class _StoredLogprobs:
    """The entries in a part of a choice, divided into blocks. The `span` is empty without any."""

    def __init__(self, spool: Spool, within: range) -> None:
        start = spool.find(_ENTRY, within.start, within.stop)
        stop = min(spool.find(b"}]", start, within.stop) + 1, within.stop)
        self.span = range(start, stop)
        starts = [start]
        while starts[-1] < stop:
            starts.append(spool.find(_ENTRY, starts[-1] + PIECE_BYTES, stop))
        self._blocks = [range(*ends) for ends in pairwise(starts)]
        counts = (spool.read(block).count(b"}") for block in self._blocks)
        self._firsts = list(accumulate(counts, initial=0))  # the index of each block's first entry

    def entries(self, decode_block: _DecodeBlock) -> Sequence[TokenLogprobs]:
        def entry(index: int) -> TokenLogprobs:
            number = bisect_right(self._firsts, index) - 1
            return decode_block(self._blocks[number])[index - self._firsts[number]]

        return _LazyList(entry, range(self._firsts[-1]))


def _decode_block(spool: Spool, block: range) -> list[TokenLogprobs]:
    entries = spool.read(block).removesuffix(b",")
    return msgspec.json.decode(b"[%b]" % entries, type=list[TokenLogprobs])
