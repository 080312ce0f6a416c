"""Erasing a team's or an end user's content, for `radixq erase` and its admin route.

Whatever leads to a piece of content is erased after that piece. So an erasure that was cut short
finds the rest when it is run again.
"""

from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from sqlalchemy import Connection

from radixq_gateway.dialect import Dialects
from radixq_shared.errors import RequestError
from radixq_shared.store import Store
from radixq_shared.store.audit import Actor
from radixq_shared.store.batch import files
from radixq_shared.store.conversations import conversations
from radixq_shared.store.erasure import of_end_users, of_jobs, of_teams
from radixq_shared.store.jobs import images
from radixq_shared.store.jobs.purging import SLICE

T = TypeVar("T")


@dataclass
class Erased:
    """How many of each had content. For an end user, `files` are those that lost lines."""

    requests: int = 0
    conversations: int = 0
    batches: int = 0
    files: int = 0
    webhook_endpoints: int = 0


async def erase(
    store: Store, dialects: Dialects, actor: Actor, team: str | None, end_user: str | None
) -> Erased:
    """With both a team and an end user, only what that team sent for that user."""
    if "" in (team, end_user) or (team is None and end_user is None):
        message = "Name a team, an end user or both. Neither name may be empty."
        raise RequestError(message, code="invalid_value")
    erasure = _Erasure(store, dialects)
    if end_user:
        await erasure.of_end_user(await store.write(of_end_users.begin, actor, end_user, team))
    elif team:
        await erasure.of_team(await store.write(of_teams.begin, actor, team))
    while await store.write(images.release_loose) == images.SLICE:
        pass
    return erasure.erased


class _Erasure:
    def __init__(self, store: Store, dialects: Dialects) -> None:
        self.erased = Erased()
        self._store = store
        self._dialects = dialects

    async def of_team(self, scope: of_teams.Scope) -> None:
        store, erased = self._store, self.erased
        # First, so that the end of its work is announced to nobody.
        erased.webhook_endpoints = await store.write(of_teams.remove_endpoints, scope)
        while await store.write(of_teams.remove_some_deliveries):
            pass
        async for batch_ids in self._pages(of_teams.batch_ids, scope):
            for batch_id in batch_ids:
                await self._batch(batch_id)
        async for job_ids in self._pages(of_teams.job_ids, scope):
            await self._jobs(job_ids)
        while conversation_ids := await store.read(of_teams.conversation_ids, scope):
            await self._conversations(conversation_ids)
        for file_id in await store.read(of_teams.file_ids, scope):
            await store.write(files.remove, file_id)
            erased.files += 1

    async def of_end_user(self, user: of_end_users.EndUser) -> None:
        for dialect in self._dialects:
            if dialect.erase_from_files:
                lines, file_ids = await dialect.erase_from_files(self._store, user)
                self.erased.requests += len(lines)
                self.erased.files += len(file_ids)
                for start in range(0, len(lines), SLICE):
                    await self._jobs(lines[start : start + SLICE])
        while job_ids := await self._store.read(of_end_users.job_ids, user):
            await self._jobs(job_ids)

    async def _batch(self, batch_id: str) -> None:
        self.erased.batches += await self._store.write(of_teams.end_batch, batch_id)
        async for job_ids in self._pages(of_teams.line_ids, batch_id):
            await self._jobs(job_ids)
        while await self._store.write(of_teams.erase_some_lines, batch_id):
            pass

    async def _jobs(self, job_ids: Sequence[str]) -> None:
        """With the conversations that they took part in, and every job that quotes them."""
        while others := await self._store.read(of_jobs.in_same_conversations, job_ids):
            await self._with_continuations(others)
        await self._conversations(await self._store.read(of_jobs.conversations, job_ids))
        await self._with_continuations(job_ids)

    async def _with_continuations(self, job_ids: Sequence[str]) -> None:
        store, events = self._store, self._dialects.end_events
        while later := await store.read(of_jobs.continuations, job_ids):
            self.erased.requests += await store.write(of_jobs.erase, later, events)
        self.erased.requests += await store.write(of_jobs.erase, job_ids, events)

    async def _conversations(self, conversation_ids: Sequence[str]) -> None:
        for conversation_id in conversation_ids:
            await self._store.write(conversations.erase, conversation_id)
            self.erased.conversations += 1

    async def _pages(
        self, read: Callable[[Connection, T, str | None], list[str]], owner: T
    ) -> AsyncIterator[list[str]]:
        after = None
        while ids := await self._store.read(read, owner, after):
            yield ids
            after = ids[-1]
