"""Transactions on PostgreSQL whose jobs share images."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from radixq_shared.store.jobs import images, lifecycle, purging
from radixq_shared.store.tenants.webhooks import JOB_EVENTS_ONLY
from tests.support.servers import eventually
from tests.support.stores import new_job

pytestmark = [
    pytest.mark.slow,
    pytest.mark.parametrize("database_url", ["postgresql"], indirect=True),
]


def accept(connection, *keys):
    """A job for each image, as in a group commit."""
    arrivals = [lifecycle.Arrival(new_job(images={key: b"image"})) for key in keys]
    lifecycle.accept.run_all(connection, arrivals)


def purge(connection, work):
    purging.purge(connection, [work.job_id], JOB_EVENTS_ONLY)


def stored(db):
    return [key for (key,) in db.sql("SELECT sha256 FROM images ORDER BY 1")]


def test_groups_that_bring_the_same_new_images_in_opposite_orders(db):
    waiting = """SELECT 1 FROM pg_stat_activity
                 WHERE datname = current_database() AND wait_event_type = 'Lock'"""
    with ThreadPoolExecutor(2) as pool:
        with db.database.writing() as connection:
            accept(connection, "b")  # which holds both groups up halfway
            groups = [pool.submit(db, accept, *keys) for keys in ("abc", "cba")]
            eventually(lambda: len(db.sql(waiting)) == 2)
        for group in groups:
            group.result()
    assert stored(db) == ["a", "b", "c"]


def test_groups_that_each_accept_and_purge_a_job_with_the_same_image(db):
    ended = [db.complete(images={"a": b"image"}) for _ in range(2)]
    with db.database.writing() as first, db.database.writing() as second:
        for connection in (first, second):
            connection.exec_driver_sql("SET LOCAL lock_timeout = 1")  # any wait fails
            accept(connection, "a")
        purge(first, ended[0])
        purge(second, ended[1])
    db(images.release_loose)
    assert stored(db) == ["a"]
    assert db.sql("SELECT * FROM loose_images") == []


def test_an_image_that_two_purges_leave_to_each_other_is_deleted_later(db):
    ended = [db.complete(images={"a": b"image"}) for _ in range(2)]
    with db.database.writing() as first, db.database.writing() as second:
        purge(first, ended[0])
        purge(second, ended[1])
    with db.database.writing() as connection:
        accept(connection, "a")
        db(images.release_loose)  # which must neither wait for this job, nor forget the image
        connection.rollback()
    assert stored(db) == ["a"]
    db(images.release_loose)
    assert stored(db) == []
