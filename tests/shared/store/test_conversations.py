"""Stored conversations under several writers. Their API is in `test_stored_items.py`."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import radixq_migrations
from radixq_shared.store import Database
from radixq_shared.store.conversations import conversations, items, pending
from radixq_shared.store.conversations.pending import PendingTurn
from radixq_shared.store.jobs import purging
from radixq_shared.store.tenants.webhooks import JOB_EVENTS_ONLY
from tests.support.stores import Harness


def reply_items(job_id, options, outcome):
    return [{"id": f"reply-{job_id}", "text": outcome.choices[0].text}]


def test_each_turn_joins_once_and_whole_whoever_settles_or_purges(db):
    db(conversations.create, "c", "default", {})

    def converse(number):
        job_id = f"job-{number}"
        db.complete(id=job_id, turn=PendingTurn("c", [{"id": job_id}], {}))
        if number % 2:
            db(purging.purge, [job_id], JOB_EVENTS_ONLY)
        while not db(pending.is_settled, "c"):
            db(pending.settle_some, "c", reply_items)
        assert db(items.read, "c", f"reply-{job_id}")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(converse, range(24)))
    ids = [item["id"] for item in db(items.read_all, "c")]
    assert len(ids) == 48
    assert ids[1::2] == [f"reply-{id}" for id in ids[::2]]


@pytest.mark.slow
def test_no_content_reaches_postgresqls_statistics(postgresql):
    with closing(Database(postgresql.new_database())) as database:
        radixq_migrations.upgrade(database)
        db = Harness(database)
        for name in "ab":
            db(conversations.create, name, "default", {"a": "private"})
            db(items.add, name, [{"id": "1", "text": "private"}])
            db.complete(turn=PendingTurn(name, [{"id": "2", "text": "private"}], {"a": "private"}))
        db(lambda connection: connection.exec_driver_sql("ANALYZE"))
        samples = str(db.sql("SELECT s::text FROM pg_stats s WHERE schemaname = 'public'"))
    assert "pending_turns" in samples
    assert "private" not in samples
