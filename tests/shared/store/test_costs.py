"""What jobs cost, in the views and in their team's balance."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from sqlalchemy import select

from radixq_shared.jobs import CANCELLED, Failure, Outcome, Status, Usage
from radixq_shared.messages import Work
from radixq_shared.store.jobs import costs, lifecycle, purging, records, usage
from radixq_shared.store.models import declared
from radixq_shared.store.schema.tenant_tables import tenants as tenant_table
from radixq_shared.store.sql.clock import month_start, now
from radixq_shared.store.tenants import budgets, keys, tenants
from radixq_shared.store.tenants.webhooks import JOB_EVENTS_ONLY
from tests.support.stores import DONE
from tests.support.teams import stop_the_month

# DONE has 6 uncached, 4 cached and 2 completion tokens.
COST_OF_DONE = Decimal("0.00000148")


def set_prices(db, model="m", **prices):
    exact = {name: Decimal(price) for name, price in prices.items()}
    db(lambda connection: declared.write(connection, model, **exact))


@pytest.fixture
def ann(db, monkeypatch):
    stop_the_month(monkeypatch)
    set_prices(db, input_price="0.10", cached_price="0.02", output_price="0.40", batch_discount=50)
    db(keys.create, "ann", False, keys.Quota())
    tenant = db(keys.find, "ann").tenant
    db(tenants.change, tenant, {"monthly_budget": Decimal(10**9)})
    return {"tenant": tenant, "key_name": "ann"}


def exact(amount):
    """SQLite has only the nearest float."""
    return round(Decimal(amount), 12)


def cost(db, work):
    return exact(db.row(work).cost)


def total(db, owner):
    """All four ways to add it up agree."""
    views = ("request_log", "usage_daily", "cost_monthly")
    sums = [db.sql(f"SELECT sum(cost) FROM {view} WHERE team = 'ann'")[0][0] for view in views]
    [amount] = {*map(exact, sums), db(budgets.spent_this_month, owner["tenant"])}
    return amount


def test_a_job_keeps_the_prices_that_it_was_accepted_at(db, ann):
    first, waiting = db.complete(**ann), db.accept(**ann)
    line = db.complete(batch_id="b", rank="0", **ann)
    assert db.row(waiting).cost is None
    set_prices(db, input_price="7", cached_price="7", output_price="7")
    db(lifecycle.finish, db(lifecycle.claim, waiting, "w"), DONE)
    later, free = db.complete(**ann), db.complete(model="unpriced", **ann)
    expected = [COST_OF_DONE, COST_OF_DONE, COST_OF_DONE / 2, Decimal("0.000084"), 0]
    everything = (first, waiting, line, later, free)
    assert [cost(db, work) for work in everything] == expected

    assert db(purging.purge, [work.job_id for work in everything], JOB_EVENTS_ONLY) == 5
    db(declared.remove, "m")
    db(keys.revoke, "ann")
    db(keys.create, "ann", False, keys.Quota())
    assert total(db, ann) == sum(expected)


def test_cached_tokens_cost_the_input_price_unless_they_have_their_own(db, ann):
    set_prices(db, "other", input_price="1")
    assert cost(db, db.complete(model="other", **ann)) == Decimal("0.00001")


def test_sums_are_exact(db, ann):
    set_prices(db, input_price="0.000001", output_price="333.333333")
    outcome = Outcome(Status.COMPLETED, usage=Usage(1, 0, 30_001))
    for _ in range(30):
        db.complete(outcome, **ann)
    assert total(db, ann) == 30 * (Decimal("0.000001") + 30_001 * Decimal("333.333333")) / 10**6


def test_a_currency_with_a_small_unit_can_be_summed(db, ann):
    set_prices(db, output_price=10**6)
    for _ in range(3):
        db.complete(Outcome(Status.COMPLETED, usage=Usage(0, 0, 2**22)), **ann)
    assert total(db, ann) == 3 * 2**22


def test_a_job_that_did_not_complete_pays_for_the_tokens_that_it_used(db, ann):
    for status, error in ((Status.CANCELLED, CANCELLED), (Status.FAILED, Failure(500, "a", "b"))):
        assert cost(db, db.complete(Outcome(status, usage=DONE.usage, error=error), **ann))
    db(lifecycle.cancel, (never_ran := db.accept(**ann)).job_id)
    assert total(db, ann) == 2 * COST_OF_DONE
    db(usage.record, never_ran.job_id, DONE.usage)  # as a gateway does after a worker was killed
    assert total(db, ann) == 3 * COST_OF_DONE


def test_failover_and_a_retry_are_charged_once(db, ann):
    first = db(lifecycle.claim, work := db.accept(**ann), "w")
    _, again = db(lifecycle.release, first, True, Usage(10, 4, 1))
    db(lifecycle.finish, db(lifecycle.claim, again, "v"), DONE)
    db(lifecycle.finish, first, DONE)
    assert cost(db, work) == COST_OF_DONE

    work = db.complete(Outcome(Status.CANCELLED, usage=Usage(10, 0, 500), error=CANCELLED), **ann)
    db.change(work, finished_at=now(-60))
    db(budgets.lock, ann["tenant"])  # which adds it to the tally
    assert db(records.retry, work.job_id, JOB_EVENTS_ONLY)
    again = Work(work.job_id, work.dispatch + 1)
    db(lifecycle.finish, db(lifecycle.claim, again, "w"), DONE)
    assert (db.row(work).completion_tokens, total(db, ann)) == (502, 2 * COST_OF_DONE)


def test_a_job_that_moves_to_another_model_gets_its_prices(db, ann):
    set_prices(db, "new", input_price="1", batch_discount=10)
    works = [db.accept(**ann), db.accept(batch_id="b", rank="0", **ann)]
    for work in works:
        db.change(work, model="new")
    db(costs.reprice, [work.job_id for work in works])
    for work in works:
        db(lifecycle.finish, db(lifecycle.claim, work, "w"), DONE)
    assert [cost(db, work) for work in works] == [Decimal("0.00001"), Decimal("0.000009")]


def test_the_tally_takes_each_settled_job_once(db, ann):
    def tally():
        query = select(tenant_table.c.tally).filter_by(id=ann["tenant"])
        return int(db(lambda connection: connection.scalar(query))) * costs.UNIT

    old, recent = db.complete(**ann), db.complete(**ann)
    db.change(old, finished_at=now(-7200))
    db.change(recent, finished_at=now(3600))
    for _ in range(2):
        assert db(budgets.lock, ann["tenant"]).spent * costs.UNIT == 2 * COST_OF_DONE
        assert tally() == COST_OF_DONE
        db(tenants.change, ann["tenant"], {"tallied_until": now(-3600)})


def test_a_job_belongs_to_the_month_in_which_it_ended(db, ann, monkeypatch):
    february = datetime(2020, 2, 1, tzinfo=UTC)
    stop_the_month(monkeypatch, february)
    before, after = db.complete(**ann), db.complete(**ann)
    for work, finished_at in ((before, february - timedelta(milliseconds=1)), (after, february)):
        db.change(work, day=datetime(2020, 1, 31).date(), finished_at=finished_at)
    januarys = {"tally": str(10**12), "tallied_until": february - timedelta(seconds=1)}
    db(tenants.change, ann["tenant"], januarys)
    assert db(budgets.spent_this_month, ann["tenant"]) == COST_OF_DONE
    report = db.sql("SELECT month, team, model, requests, cost FROM cost_monthly ORDER BY month")
    assert [(*row, exact(amount)) for *row, amount in report] == [
        (month, "ann", "m", 1, COST_OF_DONE) for month in ("2020-01", "2020-02")
    ]
    assert db(costs.is_in_closed_month, before.job_id)


def test_a_month_starts_at_midnight_on_the_first_in_utc(db):
    start, moment = db(lambda connection: connection.execute(select(month_start(), now())).one())
    assert start == datetime(moment.year, moment.month, 1, tzinfo=UTC)
