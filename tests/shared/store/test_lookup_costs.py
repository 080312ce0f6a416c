"""Finding a request by any of its ids, and the console's first page, must not read the history.

Both databases count their own work, so this needs no clock.
"""

from contextlib import closing
from datetime import timedelta

import pytest
from sqlalchemy import text

import radixq_migrations
from benchmarks.history import filling
from radixq_shared.store import Database
from radixq_shared.store.reports import activity, batch_results, overview, search
from radixq_shared.store.reports.search import Criteria
from tests.support.stores import Harness

HISTORY = 40_000
BATCH = filling.BATCH_IDS[-1]
ROWS_READ = text("SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_xact_user_tables")


@pytest.fixture(
    scope="module", params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)]
)
def db(request, tmp_path_factory):
    if request.param == "sqlite":
        url = f"sqlite:///{tmp_path_factory.mktemp('history')}/radixq.db"
    else:
        url = request.getfixturevalue("postgresql").new_database()
    with closing(Database(url)) as database:
        radixq_migrations.upgrade(database)
        filling.fill(database, HISTORY, 400, "m", dict.fromkeys(filling.KEYS, "default"))
        yield Harness(database)


@pytest.fixture(scope="module")
def oldest(db):
    """The oldest request, with the `custom_id` of one of the oldest batch's lines."""
    [row] = db.sql("SELECT id, request_id, end_user FROM request_log ORDER BY created_at LIMIT 1")
    [line] = db.sql(f"SELECT custom_id FROM batch_results WHERE batch_id = '{BATCH}' AND line = 1")
    return row._asdict() | line._asdict()


@pytest.fixture(autouse=True)
def small_slices(monkeypatch):
    monkeypatch.setattr(search, "SLICE", 100)
    monkeypatch.setattr(search, "TEXT_SLICE", 100)


def cheaply(db, function, *arguments):
    """The call's result, if it takes fewer steps or reads fewer rows than batches have lines."""
    with db.database.writing() as connection:
        if db.database.is_sqlite:
            tens, driver = [], connection.connection.dbapi_connection
            driver.set_progress_handler(lambda: tens.append(1), 10)
            result = function(connection, *arguments)
            driver.set_progress_handler(None, 0)
            cost = 10 * len(tens)
        else:
            connection.exec_driver_sql("SET LOCAL max_parallel_workers_per_gather = 0")
            before = connection.scalar(ROWS_READ)
            result = function(connection, *arguments)
            cost = connection.scalar(ROWS_READ) - before
    assert cost < HISTORY // 4
    return result


@pytest.mark.parametrize(
    ("view", "column"),
    [
        *(("request_log", name) for name in ("id", "request_id", "custom_id", "end_user")),
        ("batch_results", "custom_id"),
    ],
)
def test_a_view_finds_a_name_in_an_index(db, oldest, view, column):
    query = text(f"SELECT * FROM {view} WHERE {column} = '{oldest[column]}'")
    assert cheaply(db, lambda connection: connection.execute(query).all())


def test_so_does_the_search(db, oldest):
    for wanted in (
        *(Criteria(text=oldest[name]) for name in ("id", "request_id", "custom_id")),
        *(Criteria(**{name: oldest[name]}) for name in ("end_user", "custom_id")),
        Criteria(error_code="expired", server_faults=True, with_batches=True),
    ):
        hits, _ = cheaply(db, search.find, wanted, None, 1)
        assert hits
    assert cheaply(db, search.known_as, "nobody's", 1) == []
    assert cheaply(db, batch_results.with_custom_id, oldest["custom_id"], 1)


def test_first_pages_read_only_what_they_show(db):
    now = db(overview.clock)
    assert cheaply(db, search.find, Criteria(with_batches=True), None, 10)[0]
    assert cheaply(db, batch_results.lines, BATCH, batch_results.LineFilter(), 10)[0]
    assert cheaply(db, activity.between, now - timedelta(hours=1), now).requests
    for report in (overview.queues, overview.recent_batches, overview.usage_today):
        cheaply(db, report)
