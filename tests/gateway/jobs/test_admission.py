"""A connection that breaks during an accept's commit leaves a job only if its client is told."""

import asyncio

import pytest

from radixq_gateway.fleet.backlog import BacklogPublisher
from radixq_gateway.fleet.directory import Fleet
from radixq_gateway.jobs.admission import Admission
from radixq_shared.broker import MemoryBroker
from radixq_shared.store import StoreUnavailable
from radixq_shared.store.tenants.keys import Quota
from tests.support.commit_faults import CommitFaults
from tests.support.servers import eventually
from tests.support.stores import new_job


@pytest.fixture
def faults(database):
    return CommitFaults(database)


@pytest.fixture
def accept(store):
    broker = MemoryBroker()
    admission = Admission(
        store, broker, BacklogPublisher(store, broker, Fleet(store, broker, 0), 10)
    )
    return lambda: asyncio.create_task(admission.accept(new_job(), Quota(), "gateway"))


async def test_a_job_whose_commit_is_found_to_have_happened_is_accepted(db, accept, faults):
    faults.lose_answers()
    await accept()
    faults.mend()
    assert db.sql("SELECT status FROM jobs") == [("queued",)]


@pytest.mark.parametrize("happened", [True, False])
async def test_a_request_is_refused_only_once_its_commit_is_known_to_be_lost(
    db, accept, faults, happened
):
    (faults.lose_answers if happened else faults.lose_next_commit)(then_outage=True)
    accepting = accept()
    await asyncio.to_thread(eventually, lambda: faults.is_down)
    assert not (await asyncio.wait([accepting], timeout=0.3))[0]
    faults.mend()
    await asyncio.wait([accepting])
    assert isinstance(accepting.exception(), StoreUnavailable) != happened
    assert len(db.sql("SELECT id FROM jobs")) == happened
