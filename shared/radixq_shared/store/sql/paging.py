"""Lists in the order of creation, a page at a time, and only of what a caller may see."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Select, Table, literal, select, true, tuple_

from radixq_shared.errors import RequestError
from radixq_shared.ids import created_at_of, is_id
from radixq_shared.store.sql.clock import Timestamp


@dataclass(frozen=True)
class Window:
    limit: int
    after: str | None = None
    newest_first: bool = True


def owned(table: Table, tenant: str | None) -> ColumnElement[bool]:
    """A tenant of None stands for an admin, who sees everything."""
    return true() if tenant is None else table.c.tenant == tenant


def page(
    connection: Connection,
    table: Table,
    query: Select[*tuple[Any, ...]],
    tenant: str | None,
    window: Window,
    created_at: ColumnElement[datetime] | None = None,
) -> tuple[Sequence[Row[*tuple[Any, ...]]], bool]:
    """The rows, and whether there are more. `created_at` is a better indexed copy of theirs."""
    place = (table.c.created_at if created_at is None else created_at, table.c.id)
    if window.after is not None:
        if not is_id(window.after):
            raise RequestError("`after` is not an id.", code="invalid_value", param="after")
        mark = select(table.c.created_at).where(table.c.id == window.after, owned(table, tenant))
        # Clients delete as they page, so the row may be gone. Its id still says when it was made.
        moment = connection.scalar(mark) or created_at_of(window.after)
        start = tuple_(literal(moment, Timestamp), literal(window.after))
        query = query.where(
            tuple_(*place) < start if window.newest_first else tuple_(*place) > start
        )
    order = [column.desc() if window.newest_first else column for column in place]
    query = query.where(owned(table, tenant)).order_by(*order).limit(window.limit + 1)
    rows = connection.execute(query).all()
    return rows[: window.limit], len(rows) > window.limit
