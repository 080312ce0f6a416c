"""Files, in chunks, so that every gateway can read them and none holds one whole."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Row,
    Select,
    delete,
    func,
    insert,
    or_,
    select,
    update,
)

from radixq_shared.store import task_schedule
from radixq_shared.store.batch.batches import Stage
from radixq_shared.store.schema import batches, file_chunks, files
from radixq_shared.store.sql import codec
from radixq_shared.store.sql.clock import now
from radixq_shared.store.sql.paging import Window, owned, page

CHUNK_BYTES = 1 << 20
# An upload is stored only after all of it has arrived. So a file that is not yet visible, and has
# not grown for this long, is the remains of a broken one.
UNFINISHED_SECONDS = 30


@dataclass(frozen=True)
class File:
    id: str
    filename: str
    purpose: str
    size: int
    created_at: datetime
    expires_at: datetime | None


_VISIBLE = select(*files.c["id", "filename", "purpose", "size", "created_at", "expires_at"]).where(
    files.c.visible, files.c.expires_at.is_(None) | (files.c.expires_at > now())
)
_FILES_OF_BATCH = batches.c["input_file_id", "output_file_id", "error_file_id"]


def begin(connection: Connection, file_id: str, tenant: str, filename: str, purpose: str) -> None:
    row = {"id": file_id, "tenant": tenant, "filename": codec.encode(filename), "purpose": purpose}
    times = {"created_at": now(), "expires_at": now(UNFINISHED_SECONDS)}
    connection.execute(insert(files).values(size=0, visible=False, **row, **times))


def append(connection: Connection, file_id: str, data: bytes) -> None:
    changes = {"size": files.c.size + len(data), "expires_at": now(UNFINISHED_SECONDS)}
    grown = update(files).where(files.c.id == file_id).values(changes)
    start = connection.execute(grown.returning(files.c.size)).scalar_one() - len(data)
    for at in range(0, len(data), CHUNK_BYTES):
        chunk = {"file_id": file_id, "start": start + at, "data": data[at : at + CHUNK_BYTES]}
        connection.execute(insert(file_chunks), chunk)


def publish(connection: Connection, file_id: str, lifetime: float | None) -> File:
    """Make a file visible, now that it is whole."""
    values = {"visible": True, "created_at": now(), "expires_at": lifetime and now(lifetime)}
    connection.execute(update(files).where(files.c.id == file_id).values(values))
    return _file(connection.execute(_VISIBLE.where(files.c.id == file_id)).one())


def read(connection: Connection, file_id: str, tenant: str | None) -> File | None:
    query = _VISIBLE.where(files.c.id == file_id, owned(files, tenant))
    row = connection.execute(query).one_or_none()
    return _file(row) if row else None


def list_files(
    connection: Connection, tenant: str | None, purpose: str | None, window: Window
) -> tuple[list[File], bool]:
    query = _VISIBLE if purpose is None else _VISIBLE.where(files.c.purpose == purpose)
    rows, has_more = page(connection, files, query, tenant, window)
    return [_file(row) for row in rows], has_more


def read_range(connection: Connection, file_id: str, start: int, size: int) -> bytes:
    """Fewer bytes come back only at the file's end."""
    rows = connection.execute(_chunks(file_id, start, start + size))
    return b"".join(row.data[max(start - row.start, 0) : start + size - row.start] for row in rows)


def overwrite(connection: Connection, file_id: str, patches: Mapping[int, bytes]) -> None:
    """Replace bytes in place, by their positions. The patches should lie close together."""
    end = max(start + len(patch) for start, patch in patches.items())
    if not (
        rows := connection.execute(_chunks(file_id, min(patches), end).with_for_update()).all()
    ):
        return  # the file is gone
    data, first = bytearray().join(row.data for row in rows), rows[0].start
    for start, patch in patches.items():
        data[start - first : start - first + len(patch)] = patch
    for start, old in rows:
        chunk = update(file_chunks).filter_by(file_id=file_id, start=start)
        connection.execute(chunk.values(data=bytes(data[start - first : start - first + len(old)])))


def remove(connection: Connection, file_id: str) -> None:
    """Hide a file at once. Its bytes go too, as soon as no batch needs them."""
    hidden = {"visible": False, "expires_at": now(-1), "filename": codec.encode("")}
    connection.execute(update(files).where(files.c.id == file_id).values(hidden))
    _erase_one(connection, files.c.id == file_id)


def erase_one_expired(connection: Connection, older_than: float | None) -> bool:
    """Erase a file that has expired or is that many seconds old, and say whether there was one."""
    if _erase_one(connection, files.c.expires_at <= now()):
        return True
    is_old = files.c.visible & (files.c.created_at <= now(-(older_than or 0)))
    return older_than is not None and _erase_one(connection, is_old)


def any_stored(connection: Connection, file_ids: Collection[str | None]) -> bool:
    return (
        connection.scalar(select(files.c.id).where(files.c.id.in_(file_ids)).limit(1)) is not None
    )


def _chunks(file_id: str, start: int, end: int) -> Select[int, bytes]:
    ours, chunk_start = file_chunks.c.file_id == file_id, file_chunks.c.start
    first = select(func.max(chunk_start)).where(ours, chunk_start <= start).scalar_subquery()
    query = select(chunk_start, file_chunks.c.data).order_by(chunk_start)
    return query.where(ours, chunk_start >= first, chunk_start < end)


def _erase_one(connection: Connection, condition: ColumnElement[bool]) -> bool:
    needed = _needed_by_batches(connection)
    candidates = connection.scalars(select(files.c.id).where(condition).limit(len(needed) + 1))
    if (file_id := next((id for id in candidates.all() if id not in needed), None)) is None:
        return False
    connection.execute(delete(file_chunks).where(file_chunks.c.file_id == file_id))
    connection.execute(delete(files).where(files.c.id == file_id))
    # A batch's content goes when its files do.
    uses_it = or_(*(column == file_id for column in _FILES_OF_BATCH))
    for batch in connection.execute(select(batches.c.id, batches.c.tenant).where(uses_it)).all():
        task_schedule.add(connection, task_schedule.TaskKind.BATCH, batch.id, batch.tenant)
    return True


def _needed_by_batches(connection: Connection) -> set[str | None]:
    """The input that is still being read, and the results that are being written."""
    stages = [Stage.CHECKING, Stage.LOADING, Stage.WRITING]
    under_way = select(batches.c.stage, *_FILES_OF_BATCH).where(batches.c.stage.in_(stages))
    needed: set[str | None] = set()
    for stage, input_id, *result_ids in connection.execute(under_way):
        needed.update(result_ids if stage == Stage.WRITING else [input_id])
    return needed


def _file(row: Row[*tuple[Any, ...]]) -> File:
    name = codec.decode(row.filename, str)
    return File(row.id, name, row.purpose, row.size, row.created_at, row.expires_at)
