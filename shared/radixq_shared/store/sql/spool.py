"""A copy of a large text value in a temporary file, so that it is never whole in memory."""

import os
import weakref
from collections.abc import Generator
from contextlib import closing
from tempfile import TemporaryFile
from typing import Any

from sqlalchemy import Column, Connection, func, literal_column, select

from radixq_shared.errors import first_line
from radixq_shared.store.sql.group_commit import StoreUnavailable

PIECE_BYTES = 256 << 10
_Pieces = Generator[bytes, None, None]


class Spool:
    """The file has no name, and lasts as long as this object. Any thread may read it."""

    def __init__(self, connection: Connection, column: Column[str], key: str) -> None:
        """`key` is the row's primary key. Without a value there, the spool is empty."""
        read = _from_sqlite if connection.dialect.name == "sqlite" else _from_postgresql
        try:
            with TemporaryFile() as file, closing(read(connection, column, key)) as pieces:
                self.size = sum(map(file.write, pieces))
                file.flush()
                self._descriptor = os.dup(file.fileno())
                weakref.finalize(self, os.close, self._descriptor)
        except (OSError, connection.dialect.loaded_dbapi.OperationalError) as error:
            reason = f"A large value could not be copied to a temporary file: {first_line(error)}"
            raise StoreUnavailable(reason) from error

    def read(self, span: range) -> bytes:
        return os.pread(self._descriptor, len(span), span.start)

    def find(self, marker: bytes, start: int, stop: int) -> int:
        """Where the marker first is, or `stop` if it is not between the two."""
        for at in range(start, stop, PIECE_BYTES):
            window = range(at, min(at + PIECE_BYTES + len(marker), stop))
            if (found := self.read(window).find(marker)) >= 0:
                return at + found
        return stop


def _from_sqlite(connection: Connection, column: Column[str], key: str) -> _Pieces:
    driver: Any = connection.connection.dbapi_connection
    [key_column] = column.table.primary_key
    # `typeof` is the one test for a null that does not load the value.
    is_wanted = (key_column == key) & (func.typeof(column) == "text")
    # In one snapshot, or the number could pass to another row before it is opened.
    with connection.begin_nested():
        if row := connection.scalar(select(literal_column("rowid")).where(is_wanted)):
            with driver.blobopen(column.table.name, column.name, row, readonly=True) as blob:
                yield from iter(lambda: blob.read(PIECE_BYTES), b"")


def _from_postgresql(connection: Connection, column: Column[str], key: str) -> _Pieces:
    driver: Any = connection.connection.dbapi_connection
    [key_column] = column.table.primary_key
    # With OFFSET, the server decompresses the value once, and not for each piece.
    query = f"""
        SELECT substring(data FROM start FOR {PIECE_BYTES})
        FROM (
            SELECT convert_to({column.name}, 'UTF8') AS data
            FROM {column.table.name} WHERE {key_column.name} = %s OFFSET 0
        ) AS whole, generate_series(1, octet_length(data), {PIECE_BYTES}) AS start
    """
    with driver.cursor(binary=True) as cursor, closing(cursor.stream(query, [key])) as rows:
        yield from (piece for (piece,) in rows)
