"""A conversation's items. Each is a JSON object with an `id` that is unique in the conversation."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from sqlalchemy import ColumnElement, Connection, delete, func, insert, select, update

from radixq_shared.errors import refuse
from radixq_shared.store.conversations import conversations
from radixq_shared.store.schema import conversation_items, stored_conversations
from radixq_shared.store.sql import codec
from radixq_shared.store.sql.paging import Window, owned

Item = dict[str, Any]

PAGE_BYTES = 16 << 20  # a page of large items is cut short
_IDS_AT_ONCE = 500

_columns = conversation_items.c
_PRESENT = _columns.size > 0


def add(connection: Connection, conversation_id: str, items: Sequence[Item]) -> bool:
    """Returns False if the conversation is gone."""
    if exists := conversations.touch(connection, conversation_id):
        append(connection, conversation_id, items)
    return exists


def append(connection: Connection, conversation_id: str, items: Sequence[Item]) -> None:
    """Add those items that it does not have yet. The caller holds the conversation's lock."""
    ours, new = _of(conversation_id), {item["id"]: item for item in items}
    last = connection.scalar(select(func.max(_columns.position)).where(ours)) or 0
    ids = list(new)
    for start in range(0, len(ids), _IDS_AT_ONCE):
        same = ours & _columns.id.in_(ids[start : start + _IDS_AT_ONCE])
        connection.execute(delete(conversation_items).where(same, ~_PRESENT))
        for id in connection.scalars(select(_columns.id).where(same)):
            del new[id]
    encoded = {id: codec.encode(item) for id, item in new.items()}
    rows = [
        {"position": position, "id": id, "size": len(item.encode()), "item": item}
        for position, (id, item) in enumerate(encoded.items(), start=last + 1)
    ]
    if rows:
        connection.execute(insert(conversation_items).values(conversation_id=conversation_id), rows)


def erase(connection: Connection, conversation_id: str, id: str) -> bool:
    """Returns False if it has no such item."""
    if not conversations.touch(connection, conversation_id):
        return False
    it = update(conversation_items).where(_of(conversation_id), _columns.id == id, _PRESENT)
    return bool(connection.execute(it.values(item=None, size=0)).rowcount)


def read(connection: Connection, conversation_id: str, id: str) -> Item | None:
    return next(iter(_read(connection, _of(conversation_id), _columns.id == id)), None)


def find(connection: Connection, id: str, tenant: str | None) -> Item | None:
    """In any of the tenant's conversations."""
    query = select(_columns.item).join_from(conversation_items, stored_conversations)
    query = query.where(_columns.id == id, _PRESENT, owned(stored_conversations, tenant))
    stored = connection.scalar(query.limit(1))
    return codec.decode(stored, Item) if stored else None


def total_bytes(connection: Connection, conversation_id: str) -> int:
    return connection.scalar(select(func.sum(_columns.size)).where(_of(conversation_id))) or 0


def read_all(connection: Connection, conversation_id: str) -> list[Item]:
    return _read(connection, _of(conversation_id))


def page(connection: Connection, conversation_id: str, window: Window) -> tuple[list[Item], bool]:
    """The items, and whether there are more."""
    ours, position = _of(conversation_id), _columns.position
    query = select(position, _columns.size).where(ours, _PRESENT)
    if window.after is not None:
        mark = connection.scalar(select(position).where(ours, _columns.id == window.after))
        if mark is None:
            refuse("after", "is not in this list")
        query = query.where(position < mark if window.newest_first else position > mark)
    query = query.order_by(position.desc() if window.newest_first else position)
    rows = connection.execute(query.limit(window.limit + 1)).all()
    fitting = bisect_right(list(accumulate(row.size for row in rows)), PAGE_BYTES)
    wanted = [row.position for row in rows[: min(max(fitting, 1), window.limit)]]
    items = _read(connection, ours, position.in_(wanted))
    return items[::-1] if window.newest_first else items, len(wanted) < len(rows)


def _of(conversation_id: str) -> ColumnElement[bool]:
    return _columns.conversation_id == conversation_id


def _read(connection: Connection, *conditions: ColumnElement[bool]) -> list[Item]:
    query = select(_columns.item).where(*conditions, _PRESENT).order_by(_columns.position)
    return [codec.decode(stored, Item) for stored in connection.scalars(query)]
