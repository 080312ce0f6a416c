"""Erasing an end user's lines from batches and their files, which keep everyone else's.

A line is overwritten where it is, and padded with spaces. So the file keeps its size, and every
other line its number and its position.
"""

import asyncio
import json
import re
import time
from collections.abc import AsyncIterator, Collection
from typing import NamedTuple

from radixq_gateway.dialects.openai.batches.lines import unanswered_line
from radixq_shared.errors import RequestError
from radixq_shared.jobs import PURGED
from radixq_shared.store import Store
from radixq_shared.store.batch import batches, files
from radixq_shared.store.batch.batches import Batch, Stage
from radixq_shared.store.erasure import of_end_users
from radixq_shared.store.erasure.of_end_users import EndUser
from radixq_shared.store.jobs.purging import SLICE

PATIENCE_SECONDS = 60  # with a batch whose task has stopped reading or writing its files
_RESULT_ID = re.compile(rb'\{\s*"id":\s*"(batch_req_\w+-(\d+))"')


class _Line(NamedTuple):
    number: int
    start: int
    text: bytes


class _Place(NamedTuple):
    number: int
    start: int
    size: int


async def erase_lines(store: Store, user: EndUser) -> tuple[list[str], set[str]]:
    """Every input file is read, as a line may have no job, or one that does not name its user."""
    erasure = _Erasure(store)
    for file_id in await store.read(of_end_users.input_file_ids, user):
        await erasure.from_input(file_id, user.id)
    for batch_id, numbers in (await store.read(of_end_users.stored_lines, user)).items():
        await erasure.from_batch(batch_id, numbers)  # its input is gone
    return erasure.job_ids, erasure.file_ids


class _Erasure:
    def __init__(self, store: Store) -> None:
        self.job_ids: list[str] = []
        self.file_ids: set[str] = set()
        self._store = store

    async def from_input(self, file_id: str, user_id: str) -> None:
        by_block = [
            places
            async for lines in _blocks(self._store, file_id)
            if (places := await asyncio.to_thread(_of_user, lines, user_id))
        ]
        if numbers := [place.number for places in by_block for place in places]:
            for batch_id in await self._store.read(of_end_users.batches_from, file_id):
                await self.from_batch(batch_id, numbers)
        for places in by_block:
            await self._overwrite(file_id, {each.start: b" " * each.size for each in places})

    async def from_batch(self, batch_id: str, numbers: list[int]) -> None:
        while numbers:
            batch = await self._at_rest(batch_id)
            for file_id in filter(None, (batch.output_file_id, batch.error_file_id)):
                await self._from_results(file_id, set(numbers))
            while numbers:
                erased = await self._store.write(of_end_users.erase_lines, batch, numbers[:SLICE])
                if erased is None:  # it has begun to write its results
                    break
                self.job_ids += erased
                numbers = numbers[SLICE:]

    async def _at_rest(self, batch_id: str) -> Batch:
        """In its other stages, its task has lines in memory that it would store after us."""
        progress, deadline = None, 0.0
        while True:
            batch = await self._store.read(batches.read, batch_id)
            assert batch
            if batch.stage in (Stage.RUNNING, Stage.ENDED):
                return batch
            if progress != (progress := (batch.stage, batch.cursor)):
                deadline = time.monotonic() + PATIENCE_SECONDS
            elif time.monotonic() >= deadline:
                message = (
                    f"The erasure is not complete, because {batch_id} has lines of this end user "
                    "and is not moving. Start `radixq tasks` or `radixq serve`, and erase again."
                )
                raise RequestError(message, code="batch_stalled", status=409)
            await asyncio.sleep(0.2)

    async def _from_results(self, file_id: str, numbers: Collection[int]) -> None:
        async for lines in _blocks(self._store, file_id):
            patches = {}
            for line in lines:
                if (id := _RESULT_ID.match(line.text)) and int(id[2]) in numbers:
                    names = id[1].decode(), of_end_users.stand_in(int(id[2]))
                    text = b"".join(unanswered_line(*names, PURGED)).rstrip()
                    assert len(text) <= len(line.text)  # no result has a shorter line
                    patches[line.start] = text.ljust(len(line.text))
            await self._overwrite(file_id, patches)

    async def _overwrite(self, file_id: str, patches: dict[int, bytes]) -> None:
        if patches:
            await self._store.write(files.overwrite, file_id, patches)
            self.file_ids.add(file_id)


async def _blocks(store: Store, file_id: str) -> AsyncIterator[list[_Line]]:
    """The file's lines, about a chunk's worth at a time."""
    number, start, rest = 1, 0, bytearray()
    while more := await store.read(files.read_range, file_id, start + len(rest), files.CHUNK_BYTES):
        rest += more
        if b"\n" in more:
            *whole, rest = rest.split(b"\n")
            lines = []
            for text in whole:
                lines.append(_Line(number, start, bytes(text)))
                number, start = number + 1, start + len(text) + 1
            yield lines
    yield [_Line(number, start, bytes(rest))]


def _of_user(lines: list[_Line], user_id: str) -> list[_Place]:
    return [_Place(x.number, x.start, len(x.text)) for x in lines if _names(x.text, user_id)]


def _names(line: bytes, user_id: str) -> bool:
    try:
        body = json.loads(line)["body"]
        if user_id in (body.get("user"), body.get("safety_identifier")):
            return True
        return bool(body["metadata"]["user_id"] == user_id)  # as in `/v1/messages`
    except (ValueError, RecursionError, LookupError, TypeError, AttributeError):
        return False  # it is no request, or names no user
