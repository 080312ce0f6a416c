"""A connection that breaks during an accept's commit leaves a job only if its client is told."""

import pytest

from radixq_gateway.fleet.backlog import BacklogPublisher
from radixq_gateway.fleet.directory import Fleet
from radixq_gateway.jobs.admission import Admission
from radixq_shared.background import Background
from radixq_shared.broker import MemoryBroker
from radixq_shared.store import StoreUnavailable
from radixq_shared.store.tenants.keys import Quota
from tests.support.commit_faults import CommitFaults
from tests.support.stores import new_job


@pytest.fixture
def faults(database):
    return CommitFaults(database)


@pytest.fixture
def accept(store, faults):
    broker, background = MemoryBroker(), Background()
    feeder = BacklogPublisher(store, broker, Fleet(store, broker, 0), 10)

    async def accept():
        job = new_job(images={"a": b"A"}, metadata={"k": "v"})
        try:
            await Admission(store, broker, feeder, background).accept(job, Quota(), "gateway")
        finally:
            faults.mend()
            await background.close(grace=10)

    return accept


async def test_a_job_whose_commit_is_found_to_have_happened_is_accepted(db, accept, faults):
    faults.lose_answers()
    await accept()
    assert db.sql("SELECT status FROM jobs") == [("queued",)]


async def test_a_refused_job_is_withdrawn(db, accept, faults):
    faults.lose_answers(then_outage=True)
    with pytest.raises(StoreUnavailable):
        await accept()
    assert db.sql("SELECT id FROM jobs") == db.sql("SELECT sha256 FROM images") == []
