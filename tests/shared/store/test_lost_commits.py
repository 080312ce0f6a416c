"""A write is committed once, whatever becomes of the answer to its commit.

The store knows nothing of what a write does. So the write here is the least repeatable there is:
it adds a row, and returns a different value each time that it runs.
"""

import asyncio
import threading
import time
from contextlib import closing, contextmanager

import pytest
from sqlalchemy import text
from sqlalchemy.exc import OperationalError

import radixq_migrations
from radixq_shared.store import Database, Store, StoreUnavailable
from radixq_shared.store.sql.merging import mergeable
from tests.support.commit_faults import CommitFaults
from tests.support.servers import eventually


def create_table(connection):
    connection.execute(text("CREATE TABLE marks (number integer)"))


def mark(connection):
    add = "INSERT INTO marks SELECT count(*) + 1 FROM marks RETURNING number"
    return connection.scalar(text(add))


@mergeable(lambda: None)
def merged_mark(connection, calls):
    return [mark(connection) for _ in calls]


def marks(connection):
    return connection.scalars(text("SELECT number FROM marks ORDER BY number")).all()


@pytest.fixture
def faults(db):
    db(create_table)
    return CommitFaults(db.database)


async def test_writes_whose_answers_are_all_lost_happen_once(store, faults):
    faults.lose_answers()
    calls = [
        write(operation)
        for write in (store.write, store.write_patiently)
        for operation in (mark, merged_mark) * 40
    ]
    async with asyncio.timeout(20):
        values = [await store.write(mark), *await asyncio.gather(*calls)]
    assert sorted(values) == await store.read(marks) == list(range(1, 162))
    assert faults.lost > 1


async def test_a_commit_that_never_arrived_is_run_again(store, faults):
    for expected in (1, 2):  # a writer's first transaction also makes its row in the ledger
        faults.lose_next_commit()
        assert await store.write(mark) == expected
    assert (await store.read(marks), faults.lost) == ([1, 2], 2)


@pytest.mark.parametrize("fault", [CommitFaults.lose_answers, CommitFaults.lose_next_commit])
async def test_a_patient_write_keeps_its_doubt_through_an_outage(store, faults, fault):
    fault(faults, then_outage=True)
    patient = asyncio.create_task(store.write_patiently(mark))
    await asyncio.to_thread(eventually, lambda: faults.is_down)
    with pytest.raises(StoreUnavailable):
        await store.write(lambda _: None)
    assert not patient.done()
    faults.mend()
    values = [await store.write(mark), await patient]
    assert sorted(values) == await store.read(marks) == [1, 2]


async def test_only_a_write_that_did_not_happen_fails(store, faults):
    faults.lose_answers(then_outage=True)
    in_doubt = asyncio.create_task(store.write(mark))
    await asyncio.to_thread(eventually, lambda: faults.is_down)
    with pytest.raises(StoreUnavailable):
        await store.write(mark)
    faults.mend()
    assert [await in_doubt] == await store.read(marks) == [1]


async def test_a_commit_that_only_the_old_primary_had_is_not_reported(db, store):
    """The primary shows the commit, and fails before the standby has it or any later one."""
    db(create_table)
    await store.write(lambda _: None)
    writing = db.database.writing
    undone = [[], ["DELETE FROM marks", "UPDATE commit_ledger SET commits = 1"]]

    @contextmanager
    def failing_over():
        with writing() as connection:
            yield connection
            for statement in undone.pop(0):
                connection.execute(text(statement))
        if not undone:
            db.database.writing = writing
        raise OperationalError("COMMIT", None, ConnectionResetError())

    db.database.writing = failing_over
    with pytest.raises(StoreUnavailable, match="lost a commit"):
        await store.write(mark)
    assert await store.read(marks) == []


@pytest.mark.slow
@pytest.mark.parametrize("earlier_writes", [0, 1])
async def test_a_commit_that_is_still_on_its_way_is_waited_for(postgresql, earlier_writes):
    with (
        closing(Database(postgresql.new_database())) as database,
        closing(Store(database)) as store,
    ):
        radixq_migrations.upgrade(database)
        with database.writing() as connection:
            create_table(connection)
        for _ in range(earlier_writes):
            await store.write(lambda _: None)
        writing = database.writing

        def commit_late(connection):
            time.sleep(0.3)
            with connection:
                connection.commit()

        @contextmanager
        def delayed():
            database.writing, connection = writing, database.engine.connect()
            connection.exec_driver_sql("BEGIN")
            yield connection
            threading.Thread(target=commit_late, args=[connection]).start()
            raise OperationalError("COMMIT", None, ConnectionResetError())

        database.writing = delayed
        assert await store.write(mark) == 1
        await asyncio.sleep(0.4)
        assert await store.read(marks) == [1]


async def test_the_rows_of_writers_that_are_long_gone_are_removed(db, store):
    rows = "('gone', 5, '2001-01-01 00:00:00'), ('idle', 5, CURRENT_TIMESTAMP)"
    db(lambda connection: connection.execute(text(f"INSERT INTO commit_ledger VALUES {rows}")))
    await store.write(lambda _: None)
    assert db.sql("SELECT writer FROM commit_ledger WHERE commits = 5") == [("idle",)]
