"""A table that is passed as one JSON parameter, so that one statement suits any number of rows."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import Subquery, column, text
from sqlalchemy.dialects import postgresql
from sqlalchemy.types import TypeEngine

Rows = Sequence[Mapping[str, Any]]

# A parameter is copied several times on its way, at up to four bytes a character.
MAX_CHARACTERS = 1 << 20


def portions(rows: Rows) -> Iterator[slice]:
    """Each is one row, or as many as make a parameter of modest size."""
    start = total = 0
    for index, row in enumerate(rows):
        size = sum(len(value) for value in row.values() if isinstance(value, str))
        if total and total + size > MAX_CHARACTERS:
            yield slice(start, index)
            start, total = index, 0
        total += size
    yield slice(start, None)


def json_rows(dialect: str, name: str, types: Mapping[str, TypeEngine[Any]]) -> Subquery:
    """The parameter `name` is an array of objects, each with a member for each of the `types`."""
    if dialect == "sqlite":
        members = ", ".join(f"json_extract(value, '$.{key}') AS {key}" for key in types)
        query = f"SELECT {members} FROM json_each(:{name})"
    else:
        names = postgresql.base.PGTypeCompiler(postgresql.base.PGDialect())  # type: ignore[no-untyped-call]
        members = ", ".join(f"{key} {names.process(type_)}" for key, type_ in types.items())
        # The planner expects 100 rows of a function. For those it would scan a young table, and a
        # prepared statement keeps its plan as the table grows. It expects one to pass this filter.
        query = (
            f"SELECT * FROM json_to_recordset(CAST(:{name} AS json)) AS given({members}) "
            f"WHERE num_nulls({next(iter(types))}) = 0"
        )
    return text(query).columns(*(column(*each) for each in types.items())).subquery(name)
