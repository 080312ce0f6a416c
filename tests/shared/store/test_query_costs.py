"""What runs every second, or for every request, must not read the history.

SQLite counts its own steps, so this needs no clock.
"""

from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

import radixq_migrations
from radixq_shared.jobs import Status
from radixq_shared.store import Database
from radixq_shared.store.conversations import conversations, pending
from radixq_shared.store.jobs import backlog, images, labels, purging, records, recovery, turns
from radixq_shared.store.jobs.lifecycle import Content
from radixq_shared.store.reports import activity, overview
from radixq_shared.store.schema import jobs
from radixq_shared.store.sql.paging import Window
from radixq_shared.store.tenants import budgets, keys, spending, storage, webhooks
from radixq_shared.store.tenants.webhooks import JOB_EVENTS_ONLY
from tests.support.stores import Harness

HISTORY = 20_000
FILTERS = [
    *(records.JobFilter(status=status) for status in Status),
    *(records.JobFilter(metadata={name: "yes"}, content=Content.KEPT) for name in ("old", "none")),
    records.JobFilter(batch_id="b"),
]


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    with closing(Database(f"sqlite:///{tmp_path_factory.mktemp('history')}/radixq.db")) as database:
        radixq_migrations.upgrade(database)
        db = Harness(database)
        db(keys.create, "k", False, keys.Quota())
        with database.writing() as connection:  # the id that a key of the first release has
            connection.exec_driver_sql(
                "INSERT INTO tenants (id, requests_per_minute, monthly_budget) "
                "VALUES ('key:k', 1, 1)"
            )
            connection.exec_driver_sql("UPDATE api_keys SET tenant = 'key:k'")
        db(keys.create, "other", False, keys.Quota())
        db.accept(tenant="key:k", key_name="k")
        [current] = db(lambda connection: connection.execute(jobs.select()).mappings().all())
        long_ago = current["created_at"].replace(year=2020)
        old = dict(current) | {
            "status": "completed",
            "created_at": long_ago,
            "finished_at": long_ago,
            "day": long_ago.date(),
            "completion_tokens": 1,
            "input_price": 1,
        }
        rows = [
            old | {"id": str(n), "created_at": long_ago - timedelta(seconds=n)}
            for n in range(HISTORY)
        ]
        line = {"batch_id": "b", "lane": "batch", "rank": "0"}
        lines = [row | line | {"id": f"b{row['id']}"} for row in rows]
        db(lambda connection: connection.execute(jobs.insert(), lines + rows))
        with database.writing() as connection:
            for row in rows[HISTORY // 2 :]:
                labels.attach(connection, row["id"], {"old": "yes"})
        yield db


@pytest.mark.parametrize(
    "call",
    [
        (recovery.expire_overdue,),
        (recovery.end_cancelled,),
        (recovery.routes_with_waiting_jobs, 10),
        (recovery.redispatch_stranded, 10, []),
        (purging.purge_undelivered, 30),
        (purging.purge_remaining_line_results,),
        (purging.purge_older_than, 10**9, JOB_EVENTS_ONLY),
        (conversations.erase_older_than, 10**9),
        (pending.is_settled, "c"),
        (turns.latest_path, "c"),
        (backlog.census,),
        (backlog.promote, backlog.Flow("m", "key:k"), 10),
        (backlog.queue_held, backlog.Flow("m", "key:k"), 10),
        (webhooks.announce_ended_jobs, 10, JOB_EVENTS_ONLY),
        (spending.lock_and_count, "key:k"),
        (spending.batch_allowance, "key:k"),
        (budgets.lock, "key:k"),
        (storage.measure, "other"),
        (images.release_loose,),
        (records.with_idempotency_key, "key:k", "a"),
        (records.list_jobs, "key:k", records.JobFilter(), Window(20)),
        (records.list_jobs, None, records.JobFilter(), Window(20)),
        *(
            (records.list_jobs, tenant, wanted, Window(20))
            for tenant in (None, "key:k")
            for wanted in FILTERS
        ),
        (overview.queues,),
        (overview.usage_today,),
        (activity.between, datetime(2021, 1, 1, tzinfo=UTC), datetime(2121, 1, 1, tzinfo=UTC)),
    ],
    ids=lambda call: call[0].__name__,
)
def test_it_takes_fewer_steps_than_there_are_rows(db, call):
    assert steps(db, *call) < HISTORY


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM usage_daily WHERE day = '2021-01-01'",
        "SELECT * FROM request_log ORDER BY created_at DESC LIMIT 100",
        "SELECT * FROM request_log WHERE id = '7'",
        "SELECT * FROM conversations WHERE id = '7'",
        "SELECT * FROM attempt_log WHERE id = '7'",
    ],
)
def test_a_view_uses_an_index(db, query):
    assert steps(db, lambda connection: connection.exec_driver_sql(query).all()) < HISTORY


def test_a_batchs_allowance_does_not_read_its_held_lines(db):
    def hold_the_lines_and_count(connection):
        driver = connection.connection.dbapi_connection
        with connection.begin_nested() as savepoint:
            held = {"dispatch": 0, "finished_at": None, "completion_tokens": None}
            connection.execute(jobs.update().filter_by(batch_id="b").values(held))
            hundreds = []
            driver.set_progress_handler(lambda: hundreds.append(1), 100)
            assert spending.batch_allowance(connection, "key:k")
            driver.set_progress_handler(None, 0)
            savepoint.rollback()
        return 100 * len(hundreds)

    assert db(hold_the_lines_and_count) < HISTORY


def steps(db, function, *arguments):
    hundreds = []
    with db.database.writing() as connection:
        driver = connection.connection.dbapi_connection
        driver.set_progress_handler(lambda: hundreds.append(1), 100)
        function(connection, *arguments)
        driver.set_progress_handler(None, 0)
    return 100 * len(hundreds)
