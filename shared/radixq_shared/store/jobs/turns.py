"""Conversations, stored once as a tree of turns.

A turn is a run of messages that follows its parent's, and it never changes. The path from a root
to a turn is a history. A turn stays for as long as a later turn or a job refers to it. A job refers
to the last turn of its history, and to the turn that was made from it.

A transaction locks a tree's root before it adds or drops a reference in that tree. Otherwise a
turn could be deleted just as it gains a reference, or two purges could each leave it to the other.
The lock is exclusive only if a turn may have to be deleted. So the jobs that continue a stored job
come and go under shared locks, which cannot deadlock however a group commit combines them.
"""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import (
    CTE,
    ColumnElement,
    Connection,
    Integer,
    ScalarSelect,
    Select,
    bindparam,
    delete,
    literal_column,
    select,
    update,
)

from radixq_shared.jobs import ChatPrompt, Message
from radixq_shared.store.jobs import images
from radixq_shared.store.schema import KEPT, SHARES_CONVERSATION, jobs, turn_images, turns
from radixq_shared.store.sql import codec
from radixq_shared.store.sql.database import upsert


@dataclass(frozen=True)
class Turn:
    id: str  # that of the job that it was made from, if it holds that job's whole turn
    parent_id: str | None
    messages: list[Message]


def read_history(connection: Connection, turn_id: str) -> list[Message] | None:
    """The messages from the root to the end of this turn, or None if the turn is gone."""
    stored = connection.scalars(_HISTORY, {"turn": turn_id}).all()
    path = codec.decode(f"[{','.join(stored)}]", list[list[Message]])
    return [message for messages in path for message in messages] if path else None


def latest_path(connection: Connection, conversation_id: str) -> list[Turn]:
    """The history of the latest stored job of a stored conversation, from its root."""
    last_id = connection.scalar(_LATEST_HISTORY, {"conversation": conversation_id})
    path: list[Turn] = []
    for messages, id in connection.execute(_HISTORY, {"turn": last_id}):
        path.append(Turn(id, path[-1].id if path else None, codec.decode(messages, list[Message])))
    return path


def add(connection: Connection, turn: Turn) -> bool:
    """Store the turn unless it is there already. Returns False if its parent is gone.

    The caller must have stored the turn's images, and refer to the turn, in the same transaction.
    """
    # If another transaction adds the same turn first, the next pass finds it.
    while not _share_root(connection, turn.id):
        # A purge also locks the job before the root.
        is_job_kept = connection.scalar(_LOCK_KEPT_JOB, {"job": turn.id}) is not None
        root_id = _share_root(connection, turn.parent_id) if turn.parent_id else turn.id
        if root_id is None:
            return False
        if _insert(connection, turn, root_id):
            if is_job_kept:
                connection.execute(_SET_OWN_TURN, {"job": turn.id})
            keys = {image.sha256 for image in ChatPrompt(turn.messages).images}
            images.attach(connection, turn_images.c.turn_id, turn.id, keys)
            break
    return True


def release(connection: Connection, turn_ids: set[str]) -> set[str]:
    """After references to these turns were dropped, delete every turn that is now unused.

    Returns the keys of the images that the deleted turns referred to.
    """
    candidates = _lock_orphans(connection, turn_ids)
    if others := turn_ids - candidates:
        connection.execute(_SHARE_ROOTS, {"turns": list(others)})
        # Their jobs may have been purged before we had the lock. Later purges wait for us.
        candidates |= _lock_orphans(connection, others)
    keys: set[str] = set()
    # A pass stops at forks, so a tree with n leaves takes about log2(n) passes at most.
    while candidates:
        leaves = {"turns": list(candidates)}
        keys.update(connection.scalars(_DETACH_IMAGES, leaves))
        deleted = connection.execute(_DELETE_TURNS, leaves).all()
        candidates = {row.parent_id for row in deleted} - {None, *(row.id for row in deleted)}
    return keys


def _share_root(connection: Connection, turn_id: str) -> str | None:
    """Take a shared lock on the turn's root and return its id, or None if the turn is gone."""
    root_id: str | None = connection.scalar(_SHARE_ROOTS, {"turns": [turn_id]})
    return root_id if root_id and connection.scalar(_FIND, {"turn": turn_id}) else None


def _lock_orphans(connection: Connection, turn_ids: set[str]) -> set[str]:
    """Return the turns whose own jobs were purged, with an exclusive lock on their roots."""
    if not turn_ids:
        return set()
    if orphans := turn_ids - set(connection.scalars(_WITH_OWN_JOB, {"turns": list(turn_ids)})):
        connection.execute(_LOCK_ROOTS, {"turns": list(orphans)})
    return orphans


def _insert(connection: Connection, turn: Turn, root_id: str) -> bool:
    messages = codec.encode(turn.messages)
    row = vars(turn) | {"root_id": root_id, "messages": messages, "size": codec.size(messages)}
    statement = upsert(connection, turns).on_conflict_do_nothing().returning(turns.c.id)
    return connection.scalar(statement, row) is not None


def _lookup(column: str, turn_id: ColumnElement[Any]) -> ScalarSelect[Any]:
    """Not a join, which a planner might answer by reading the table at each step of a path."""
    turn = turns.alias()
    return select(turn.c[column]).where(turn.c.id == turn_id).scalar_subquery()


def _history() -> Select[str, str]:
    last = select(turns.c.id, literal_column("0", Integer).label("distance"))
    path = last.where(turns.c.id == bindparam("turn")).cte("path", recursive=True)
    parent = select(_lookup("parent_id", path.c.id), path.c.distance + literal_column("1"))
    path = path.union_all(parent.where(path.c.id.is_not(None)))
    messages = select(_lookup("messages", path.c.id), path.c.id).where(path.c.id.is_not(None))
    return messages.order_by(path.c.distance.desc())


def _unused() -> CTE:
    """The given turns that nothing refers to, and the ancestors that only such a turn needs."""
    given, other = turns.alias("given"), turns.alias("other")

    def has_no_job(turn_id: ColumnElement[Any]) -> ColumnElement[bool]:
        continuing = select(jobs.c.id).where(jobs.c.history_id == turn_id)
        own = select(jobs.c.id).where(jobs.c.turn_id == turn_id)
        return _is_empty(continuing) & _is_empty(own)

    def children(turn_id: ColumnElement[Any]) -> Select[str]:
        return select(other.c.id).where(other.c.parent_id == turn_id)

    leaves = select(*given.c["id", "parent_id"]).where(given.c.id.in_(_IDS))
    leaves = leaves.where(_is_empty(children(given.c.id)), has_no_job(given.c.id))
    path = leaves.cte("unused", recursive=True)
    child, parent = path.c["id", "parent_id"]
    siblings = children(parent).where(other.c.id != child)
    ancestors = select(parent, _lookup("parent_id", parent)).where(parent.is_not(None))
    return path.union_all(ancestors.where(_is_empty(siblings), has_no_job(parent)))


def _is_empty(query: Select[str]) -> ColumnElement[bool]:
    """Not NOT EXISTS, which a planner might turn into a join."""
    return query.limit(1).scalar_subquery().is_(None)


# These are built once, since building costs more than running them.
_IDS = bindparam("turns", expanding=True, type_=turns.c.id.type)
_FIND = select(turns.c.id).where(turns.c.id == bindparam("turn"))
_HISTORY = _history()
_LATEST_HISTORY = (
    select(jobs.c.history_id)
    .where(jobs.c.conversation_id == bindparam("conversation"), SHARES_CONVERSATION)
    .where(jobs.c.content == "kept")
    .order_by(jobs.c.id.desc())
    .limit(1)
)
_ROOT_IDS = select(turns.c.root_id).where(turns.c.id.in_(_IDS)).correlate(None)
_ROOTS = select(turns.c.id).where(turns.c.id.in_(_ROOT_IDS)).order_by(turns.c.id)
_SHARE_ROOTS = _ROOTS.with_for_update(read=True, key_share=True)
_LOCK_ROOTS = _ROOTS.with_for_update()
_THIS_JOB = jobs.c.id == bindparam("job")
_LOCK_KEPT_JOB = select(jobs.c.id).where(_THIS_JOB, KEPT).with_for_update(key_share=True)
_SET_OWN_TURN = update(jobs).where(_THIS_JOB).values(turn_id=jobs.c.id)
_WITH_OWN_JOB = select(jobs.c.turn_id).where(jobs.c.turn_id.in_(_IDS))
_UNUSED_IDS = select(_unused().c.id)
_DELETE_TURNS = (
    delete(turns).where(turns.c.id.in_(_UNUSED_IDS)).returning(*turns.c["id", "parent_id"])
)
_DETACH_IMAGES = (
    delete(turn_images)
    .where(turn_images.c.turn_id.in_(_UNUSED_IDS))
    .returning(turn_images.c.sha256)
)
