"""Turns that join a conversation when their jobs complete.

A turn is stored as pending in the transaction that accepts its job. Whoever next uses the
conversation first settles it, which moves each completed turn among its items. So a turn is there
from the commit of its outcome, exactly once, with no help from the worker or the job's gateway.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, bindparam, delete, func, insert, or_, select, update

from radixq_shared.jobs import Outcome, Status
from radixq_shared.store.conversations import conversations, items
from radixq_shared.store.conversations.items import Item
from radixq_shared.store.schema import job_contents, jobs, pending_turns
from radixq_shared.store.sql import codec

SLICE = 20  # so that no transaction is long

# From a job's id, its turn's options and its outcome, the items of its reply.
ReplyItems = Callable[[str, dict[str, Any], Outcome], list[Item]]

_columns = pending_turns.c
_IS_COMPLETED = jobs.c.status == Status.COMPLETED
# An older release purges a job and leaves its turn, which then has no outcome and is dropped.
_DUE = (
    select(_columns.job_id)
    .join_from(pending_turns, jobs, jobs.c.id == _columns.job_id)
    .where(_columns.conversation_id == bindparam("conversation"))
    .where(or_(_IS_COMPLETED, jobs.c.content == "purged"))
    .order_by(jobs.c.finished_at, jobs.c.id)
    .limit(SLICE)
)
_OUTCOME = select(job_contents.c.outcome).where(job_contents.c.job_id == _columns.job_id)
_DUE_TURNS = _DUE.add_columns(
    _columns["items"],
    _columns.options,
    func.coalesce(_columns.outcome, _OUTCOME.scalar_subquery()),
)


@dataclass(frozen=True)
class PendingTurn:
    conversation_id: str
    items: Sequence[Item]  # the job's input
    options: dict[str, Any]  # for `ReplyItems`


def add(connection: Connection, job_id: str, turn: PendingTurn) -> None:
    """If the conversation has just been deleted, the job runs all the same."""
    if conversations.touch(connection, turn.conversation_id):
        content = {"items": codec.encode(turn.items), "options": codec.encode(turn.options)}
        row = {"job_id": job_id, "conversation_id": turn.conversation_id, **content}
        connection.execute(insert(pending_turns), row)


def is_settled(connection: Connection, conversation_id: str) -> bool:
    return connection.scalar(_DUE, {"conversation": conversation_id}) is None


def settle_some(connection: Connection, conversation_id: str, reply_items: ReplyItems) -> None:
    if not conversations.lock(connection, conversation_id):
        return
    due = connection.execute(_DUE_TURNS, {"conversation": conversation_id}).all()
    added: list[Item] = []
    for job_id, asked, options, outcome in due:
        if outcome:
            added += codec.decode(asked, list[Item])
            added += reply_items(
                job_id, codec.decode(options, dict[str, Any]), codec.decode(outcome, Outcome)
            )
    items.append(connection, conversation_id, added)
    drop(connection, [row.job_id for row in due])


def outlive(connection: Connection, job_ids: Collection[str]) -> None:
    """Before these jobs are purged, copy the outcomes that their conversations still need."""
    completed = connection.scalars(select(jobs.c.id).where(jobs.c.id.in_(job_ids), _IS_COMPLETED))
    kept = set(completed)
    drop(connection, set(job_ids) - kept)
    theirs = update(pending_turns).where(_columns.job_id.in_(kept), _columns.outcome.is_(None))
    connection.execute(theirs.values(outcome=_OUTCOME.scalar_subquery()))


def drop(connection: Connection, job_ids: Collection[str]) -> None:
    if job_ids:
        connection.execute(delete(pending_turns).where(_columns.job_id.in_(job_ids)))
