"""A connection that breaks during an accept's commit leaves a job only if its client is told."""

from contextlib import contextmanager

import pytest
from sqlalchemy.exc import OperationalError

from radixq_gateway.admission import Admission
from radixq_gateway.feeder import Feeder
from radixq_gateway.fleet import Fleet
from radixq_shared.background import Background
from radixq_shared.broker import MemoryBroker
from radixq_shared.store import StoreUnavailable
from radixq_shared.store.keys import Quota
from tests.support.stores import new_job


@pytest.fixture
def accept(database, store, monkeypatch):
    writing, broker, background = database.writing, MemoryBroker(), Background()
    feeder = Feeder(store, broker, Fleet(store, broker, 0), 10)

    async def accept(unanswered_commits):
        @contextmanager
        def unanswered():
            nonlocal unanswered_commits
            with writing() as connection:
                yield connection
            if (unanswered_commits := unanswered_commits - 1) >= 0:
                raise OperationalError("COMMIT", None, ConnectionResetError())

        monkeypatch.setattr(database, "writing", unanswered)
        job = new_job(images={"a": b"A"}, metadata={"k": "v"})
        try:
            await Admission(store, broker, feeder, background).accept(job, Quota(), "gateway")
        finally:
            await background.close(grace=10)

    return accept


async def test_the_second_try_finds_the_job(db, accept):
    await accept(unanswered_commits=1)
    assert db.sql("SELECT status FROM jobs") == [("queued",)]


async def test_a_refused_job_is_withdrawn(db, accept):
    with pytest.raises(StoreUnavailable):
        await accept(unanswered_commits=3)
    assert db.sql("SELECT id FROM jobs") == db.sql("SELECT sha256 FROM images") == []
