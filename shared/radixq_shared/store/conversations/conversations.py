"""A conversation itself. Whatever changes its items first locks its row."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, delete, select, update

from radixq_shared.store.schema import conversation_items, pending_turns, stored_conversations
from radixq_shared.store.sql import codec
from radixq_shared.store.sql.clock import now
from radixq_shared.store.sql.database import upsert
from radixq_shared.store.sql.paging import owned

SLICE = 10  # so that no transaction is long

_columns = stored_conversations.c


@dataclass(frozen=True)
class Conversation:
    id: str
    created_at: datetime
    metadata: dict[str, str]


def create(connection: Connection, id: str, tenant: str, metadata: Mapping[str, str]) -> bool:
    """Returns False if it is there already."""
    row = {"id": id, "tenant": tenant, "metadata": codec.encode(metadata)}
    insertion = upsert(connection, stored_conversations).values(
        **row, created_at=now(), changed_at=now()
    )
    return connection.scalar(insertion.on_conflict_do_nothing().returning(_columns.id)) is not None


def read(connection: Connection, id: str, tenant: str | None) -> Conversation | None:
    query = select(*_columns["created_at", "metadata"]).where(_columns.id == id)
    row = connection.execute(query.where(owned(stored_conversations, tenant))).one_or_none()
    if row is None:
        return None
    return Conversation(id, row.created_at, codec.decode(row.metadata, dict[str, str]))


def set_metadata(connection: Connection, id: str, metadata: Mapping[str, str]) -> None:
    ours = update(stored_conversations).where(_columns.id == id)
    connection.execute(ours.values(metadata=codec.encode(metadata), changed_at=now()))


def touch(connection: Connection, id: str) -> bool:
    """Lock it for a change. Returns False if it is gone."""
    ours = update(stored_conversations).where(_columns.id == id)
    return bool(connection.execute(ours.values(changed_at=now())).rowcount)


def lock(connection: Connection, id: str) -> bool:
    """The same, without delaying its retention."""
    ours = select(_columns.id).where(_columns.id == id)
    return connection.scalar(ours.with_for_update()) is not None


def erase(connection: Connection, id: str) -> None:
    if lock(connection, id):
        _erase(connection, [id])


def erase_older_than(connection: Connection, seconds: float) -> int:
    """Some of the conversations that have not changed for that long."""
    old = select(_columns.id).where(_columns.changed_at <= now(-seconds)).limit(SLICE)
    if ids := connection.scalars(old.with_for_update(skip_locked=True)).all():
        _erase(connection, ids)
    return len(ids)


def _erase(connection: Connection, ids: Collection[str]) -> None:
    for table in (pending_turns, conversation_items):
        connection.execute(delete(table).where(table.c.conversation_id.in_(ids)))
    connection.execute(delete(stored_conversations).where(_columns.id.in_(ids)))
