"""Reading a database the same way when it is recorded and after it is migrated."""

import json
from datetime import UTC, datetime
from pathlib import Path

from sqlalchemy import inspect

from radixq_shared.store.reports import read_only

DATABASES = Path(__file__).with_name("databases")
WAITING_MODEL = "later"  # one job is left in its queue


def restore(database, script):
    with database.reading() as connection:
        connection.detach()
        driver = connection.connection.dbapi_connection
        if database.is_sqlite:
            driver.executescript(f"PRAGMA foreign_keys = OFF; {script}")
        else:
            driver.execute(script)
            driver.commit()


def view_rows(database):
    views = {}
    for view in inspect(database.engine).get_view_names():
        columns, rows = read_only.query(database, f"SELECT * FROM {view} ORDER BY 1, 2, 3")
        views[view] = [dict(zip(columns, map(_plain, row), strict=True)) for row in rows]
    return views


def answer_to(server, path):
    """As JSON values, be it one, a file of them or a stream."""
    lines = server.http.get(path).raise_for_status().text.split("\n")
    return [json.loads(line.removeprefix("data: ")) for line in lines if "{" in line]


def contains(whole, part):
    """A later version may add fields, but it changes none."""
    if isinstance(part, dict):
        return all(key in whole and contains(whole[key], part[key]) for key in part)
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(contains, whole, part))
    return whole == part


def _plain(value):
    if isinstance(value, datetime):
        return value.astimezone(UTC).isoformat()
    return value if value is None or isinstance(value, int | float) else str(value)
