"""Conversations, stored once as a tree of turns.

A turn is a run of messages that follows its parent's, and it never changes. The path from a root
to a turn is a history. A turn stays for as long as a job or a later turn refers to it.

A transaction locks a tree's root before it adds or drops a reference in that tree. Otherwise a
turn could be deleted just as it gains a reference, or two purges could each leave it to the other.
"""

from collections.abc import Collection, Mapping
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
)

from radixq_shared.jobs import ChatPrompt, Message
from radixq_shared.store.jobs import images
from radixq_shared.store.schema import jobs, turn_images, turns
from radixq_shared.store.sql import codec
from radixq_shared.store.sql.database import upsert


@dataclass(frozen=True)
class Turn:
    id: str
    parent_id: str | None
    messages: list[Message]


def read_history(connection: Connection, turn_id: str) -> list[Message] | None:
    """The messages from the root to the end of this turn, or None if the turn is gone."""
    stored = connection.scalars(_HISTORY, {"turn": turn_id}).all()
    path = codec.decode(f"[{','.join(stored)}]", list[list[Message]])
    return [message for messages in path for message in messages] if path else None


def add(connection: Connection, turn: Turn, files: Mapping[str, bytes]) -> bool:
    """Store the turn unless it is there already. Returns False if its parent is gone.

    The caller must refer to the turn in the same transaction. `files` has the turn's images.
    """
    while True:
        root_id = connection.scalar(_SHARE_ROOT, {"turns": [turn.parent_id or turn.id]})
        if root_id and _exists(connection, turn.id):
            return True
        if turn.parent_id and not (root_id and _exists(connection, turn.parent_id)):
            return False
        # If another transaction adds the same turn first, the next pass finds it.
        if _insert(connection, turn, root_id or turn.id):
            keys = {image.sha256 for image in ChatPrompt(turn.messages).images}
            images.attach(connection, turn_images.c.turn_id, turn.id, {k: files[k] for k in keys})
            return True


def release(connection: Connection, turn_ids: Collection[str]) -> set[str]:
    """After references to these turns were dropped, delete every turn that is now unused.

    Returns the keys of the images that the deleted turns referred to.
    """
    keys: set[str] = set()
    if turn_ids:
        connection.execute(_LOCK_ROOTS, {"turns": list(turn_ids)})
    # A pass stops at forks, so a tree with n leaves takes about log2(n) passes at most.
    while turn_ids:
        leaves = {"turns": list(turn_ids)}
        keys.update(connection.scalars(_DELETE_UNUSED_REFERENCES, leaves))
        deleted = connection.execute(_DELETE_UNUSED, leaves).all()
        turn_ids = {row.parent_id for row in deleted} - {None, *(row.id for row in deleted)}
    return keys


def _exists(connection: Connection, turn_id: str) -> bool:
    return connection.scalar(_FIND, {"turn": turn_id}) is not None


def _insert(connection: Connection, turn: Turn, root_id: str) -> bool:
    row = vars(turn) | {"root_id": root_id, "messages": codec.encode(turn.messages)}
    statement = upsert(connection, turns).on_conflict_do_nothing().returning(turns.c.id)
    return connection.scalar(statement, row) is not None


def _lookup(column: str, turn_id: ColumnElement[Any]) -> ScalarSelect[Any]:
    """Not a join, which a planner might answer by reading the table at each step of a path."""
    turn = turns.alias()
    return select(turn.c[column]).where(turn.c.id == turn_id).scalar_subquery()


def _history() -> Select[str]:
    last = select(turns.c.id, literal_column("0", Integer).label("distance"))
    path = last.where(turns.c.id == bindparam("turn")).cte("path", recursive=True)
    parent = select(_lookup("parent_id", path.c.id), path.c.distance + literal_column("1"))
    path = path.union_all(parent.where(path.c.id.is_not(None)))
    messages = select(_lookup("messages", path.c.id)).where(path.c.id.is_not(None))
    return messages.order_by(path.c.distance.desc())


def _unused() -> CTE:
    """The given turns that nothing refers to, and the ancestors that only such a turn needs."""

    def is_unused(turn_id: ColumnElement[Any], *child: ColumnElement[Any]) -> ColumnElement[bool]:
        other = turns.alias()
        children = select(other.c.id).where(other.c.parent_id == turn_id)
        children = children.where(*(other.c.id != each for each in child))
        users = select(jobs.c.id).where(jobs.c.history_id == turn_id)
        no_child, no_job = (q.limit(1).scalar_subquery().is_(None) for q in (children, users))
        return no_child & no_job

    given = turns.alias("given")
    leaves = select(*given.c["id", "parent_id"]).where(given.c.id.in_(_IDS), is_unused(given.c.id))
    path = leaves.cte("unused", recursive=True)
    child, parent = path.c["id", "parent_id"]
    ancestors = select(parent, _lookup("parent_id", parent))
    return path.union_all(ancestors.where(parent.is_not(None), is_unused(parent, child)))


# These are built once, since building costs more than running them.
_IDS = bindparam("turns", expanding=True, type_=turns.c.id.type)
_FIND = select(turns.c.id).where(turns.c.id == bindparam("turn"))
_HISTORY = _history()
_ROOT_IDS = select(turns.c.root_id).where(turns.c.id.in_(_IDS)).correlate(None)
_ROOTS = select(turns.c.id).where(turns.c.id.in_(_ROOT_IDS)).order_by(turns.c.id)
_SHARE_ROOT = _ROOTS.with_for_update(read=True, key_share=True)
_LOCK_ROOTS = _ROOTS.with_for_update()
_UNUSED_IDS = select(_unused().c.id)
_DELETE_UNUSED = (
    delete(turns).where(turns.c.id.in_(_UNUSED_IDS)).returning(*turns.c["id", "parent_id"])
)
_DELETE_UNUSED_REFERENCES = (
    delete(turn_images)
    .where(turn_images.c.turn_id.in_(_UNUSED_IDS))
    .returning(turn_images.c.sha256)
)
