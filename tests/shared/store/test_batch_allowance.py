"""How much of a tenant's limits is left for its batches."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from radixq_shared.store import schema
from radixq_shared.store.jobs import lifecycle
from radixq_shared.store.sql.clock import now
from radixq_shared.store.tenants import keys, spending
from radixq_shared.store.tenants.keys import Quota
from radixq_shared.store.tenants.spending import Allowance
from tests.support.stores import DONE

TOKENS_OF_DONE = DONE.usage.prompt_tokens + DONE.usage.completion_tokens


class Tenant:
    def __init__(self, db, name="k", **limits):
        db(keys.create, name, False, Quota(**limits))
        self.db, self.name, self.id = db, name, db(keys.read, name).tenant
        self.owner = {"tenant": self.id, "key_name": name}

    def hold_line(self, tokens=0):
        line = {"batch_id": "b", "rank": "0", "held": True, "estimated_tokens": tokens}
        return self.db.accept(**line, **self.owner)

    def release_line(self, tokens=0):
        [(_, work)] = self.db(
            lifecycle.redispatch, schema.jobs.c.id == self.hold_line(tokens).job_id
        )
        return work

    def finish(self, work):
        self.db(lifecycle.finish, self.db(lifecycle.claim, work, "w"), DONE)

    @property
    def allowance(self):
        return self.db(spending.batch_allowance, self.id)


def test_a_tenant_without_limits_is_not_paced(db):
    assert Tenant(db).allowance is None
    assert db(spending.batch_allowance, "default") is None


def test_a_line_counts_as_a_request_for_a_minute_from_its_release(db):
    tenant = Tenant(db, requests_per_minute=3)
    db.change(held := tenant.hold_line(), created_at=now(-3600))
    db(lifecycle.cancel, tenant.hold_line().job_id)
    Tenant(db, "other", requests_per_minute=3).release_line()
    assert tenant.allowance == Allowance(lines=3, tokens=None)

    db(lifecycle.redispatch, schema.jobs.c.id == held.job_id)
    tenant.finish(finished := tenant.release_line())
    db.complete(**tenant.owner)
    assert tenant.allowance.lines == 0
    for work in (held, finished):
        db.change(work, dispatched_at=now(-61))
    assert tenant.allowance.lines == 2


def test_a_lines_estimate_counts_until_its_true_usage_is_known(db):
    tenant = Tenant(db, tokens_per_minute=1000)
    tenant.hold_line(tokens=5000)
    line = tenant.release_line(tokens=300)
    db.accept(estimated_tokens=100, **tenant.owner)
    assert tenant.allowance == Allowance(lines=None, tokens=600)
    db.change(line, dispatched_at=now(-3600))
    tenant.finish(line)
    db.complete(**tenant.owner)
    assert tenant.allowance.tokens == 900 - 2 * TOKENS_OF_DONE
    db.change(line, finished_at=now(-61))
    assert tenant.allowance.tokens == 900 - TOKENS_OF_DONE
    tenant.release_line(tokens=5000)
    assert tenant.allowance.tokens == 0


def test_released_lines_and_direct_jobs_share_the_jobs_in_flight(db):
    tenant = Tenant(db, max_in_flight=3, requests_per_minute=100)
    tenant.hold_line()
    line = tenant.release_line()
    db.accept(**tenant.owner)
    assert tenant.allowance.lines == 1
    tenant.finish(line)
    assert tenant.allowance.lines == 2


def test_a_batch_spends_nothing_of_what_direct_requests_may(db):
    tenant = Tenant(db, requests_per_minute=1, tokens_per_minute=1, max_in_flight=1)
    tenant.finish(tenant.release_line(tokens=50))
    tenant.release_line(tokens=50)
    spent = db(spending.lock_and_count, tenant.id)
    assert (spent.requests.amount, spent.tokens.amount, spent.in_flight) == (0, 0, 0)


def test_gateways_that_release_at_once_share_one_allowance(db):
    tenant = Tenant(db, requests_per_minute=3)

    def release_if_allowed(connection, work):
        if spending.batch_allowance(connection, tenant.id).lines:
            return lifecycle.redispatch(connection, schema.jobs.c.id == work.job_id)
        return []

    held = [tenant.hold_line() for _ in range(16)]
    with ThreadPoolExecutor(8) as pool:
        assert sum(map(len, pool.map(lambda work: db(release_if_allowed, work), held))) == 3


@pytest.mark.parametrize(
    ("allowance", "count"),
    [
        (Allowance(lines=None, tokens=1), 1),
        (Allowance(lines=None, tokens=200), 2),
        (Allowance(lines=None, tokens=201), 3),
        (Allowance(lines=2, tokens=None), 2),
        (Allowance(lines=9, tokens=9000), 4),
        (Allowance(lines=0, tokens=9000), 0),
        (Allowance(lines=9, tokens=0), 0),
    ],
)
def test_the_last_affordable_line_may_pass_the_token_limit(allowance, count):
    assert allowance.affordable([100] * 4) == count
