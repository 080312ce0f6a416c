"""Tenants' webhook endpoints, and the events on their way to them."""

import base64
import secrets
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from types import MappingProxyType
from typing import Any

from msgspec import Struct
from sqlalchemy import Connection, Row, case, delete, func, insert, select, update

from radixq_shared.ids import new_id
from radixq_shared.jobs import Outcome
from radixq_shared.store import task_schedule
from radixq_shared.store.schema import UNANNOUNCED, job_contents, jobs
from radixq_shared.store.schema import webhook_deliveries as deliveries
from radixq_shared.store.schema import webhook_endpoints as endpoints
from radixq_shared.store.sql import codec
from radixq_shared.store.sql.clock import now
from radixq_shared.store.sql.paging import Window, owned, page
from radixq_shared.store.tenants import teams

# The end of a job is a `job.STATUS` event. Its endpoint may add a second event, whose type it
# makes from the job's options and outcome. These are those functions, by the endpoint's path.
EndEvents = Mapping[str, Callable[[dict[str, Any], Outcome], str | None]]
JOB_EVENTS_ONLY: EndEvents = MappingProxyType({})


class Subscription(Struct, frozen=True):
    name: str
    url: str
    event_types: list[str]


@dataclass(frozen=True)
class Endpoint:
    id: str
    subscription: Subscription
    secrets: list[str] = field(repr=False)  # the current one first
    created_at: datetime
    updated_at: datetime


@dataclass(frozen=True)
class Delivery:
    id: str
    endpoint: Endpoint
    event: str
    failures: int
    is_team_stopped: bool


_ENDPOINTS = select(
    *endpoints.c["id", "settings", "secret", "created_at", "updated_at"],
    case((endpoints.c.old_secret_until > now(), endpoints.c.old_secret)).label("old_secret"),
)


def create(connection: Connection, tenant: str, wanted: Subscription, most: int) -> Endpoint | None:
    """None if the tenant has `most` endpoints already."""
    if (
        connection.execute(select(func.count()).where(endpoints.c.tenant == tenant)).scalar_one()
        >= most
    ):
        return None
    row = {"id": new_id("whe_"), "tenant": tenant, "settings": codec.encode(wanted)}
    connection.execute(
        insert(endpoints).values(secret=_new_secret(), created_at=now(), updated_at=now(), **row)
    )
    return read(connection, row["id"], tenant)


def read(connection: Connection, endpoint_id: str, tenant: str | None) -> Endpoint | None:
    query = _ENDPOINTS.where(endpoints.c.id == endpoint_id, owned(endpoints, tenant))
    row = connection.execute(query).one_or_none()
    return _endpoint(row) if row else None


def list_endpoints(
    connection: Connection, tenant: str | None, window: Window
) -> tuple[list[Endpoint], bool]:
    rows, has_more = page(connection, endpoints, _ENDPOINTS, tenant, window)
    return [_endpoint(row) for row in rows], has_more


def change(connection: Connection, endpoint_id: str, wanted: Subscription) -> None:
    ours = update(endpoints).where(endpoints.c.id == endpoint_id)
    connection.execute(ours.values(settings=codec.encode(wanted), updated_at=now()))


def rotate_secret(
    connection: Connection, endpoint_id: str, overlap_seconds: float
) -> Endpoint | None:
    old = {"old_secret": endpoints.c.secret, "old_secret_until": now(overlap_seconds)}
    ours = update(endpoints).where(endpoints.c.id == endpoint_id)
    connection.execute(ours.values(secret=_new_secret(), updated_at=now(), **old))
    return read(connection, endpoint_id, None)


def remove(connection: Connection, endpoint_id: str) -> None:
    connection.execute(delete(endpoints).where(endpoints.c.id == endpoint_id))


def event(kind: str, subject_id: str) -> str:
    head = {"id": new_id("evt_"), "object": "event", "created_at": int(time.time())}
    return codec.encode(head | {"type": kind, "data": {"id": subject_id}})


def announce(connection: Connection, tenant: str, kind: str, subject_id: str) -> None:
    """Schedule an event's delivery to each of the tenant's endpoints that wants it."""
    body = event(kind, subject_id)
    for row in connection.execute(_ENDPOINTS.where(endpoints.c.tenant == tenant)).all():
        if kind in _endpoint(row).subscription.event_types:
            delivery = {"id": new_id("wh_"), "endpoint_id": row.id, "event": body, "failures": 0}
            connection.execute(insert(deliveries), delivery)
            task_schedule.add(connection, task_schedule.TaskKind.WEBHOOK, delivery["id"], row.id)


def announce_ended_jobs(connection: Connection, limit: int, events: EndEvents) -> bool:
    """Announce some detached jobs that have newly ended, and say whether more may be waiting."""
    waiting = select(jobs.c.id).where(UNANNOUNCED).limit(limit).with_for_update(skip_locked=True)
    job_ids = connection.scalars(waiting).all()
    announce_jobs(connection, job_ids, events)
    return len(job_ids) == limit


def announce_jobs(connection: Connection, job_ids: Collection[str], events: EndEvents) -> None:
    """Announce those of these jobs whose end has yet to be announced.

    The events are made from the job's status and content. So whatever removes or resets those
    must call this first, in the same transaction.
    """
    if not job_ids:
        return
    pending = update(jobs).where(jobs.c.id.in_(job_ids), UNANNOUNCED).values(announce=False)
    taken = connection.scalars(pending.returning(jobs.c.id)).all()
    subscribed = (
        select(*jobs.c["id", "tenant", "status", "endpoint"], job_contents.c.options)
        .outerjoin_from(jobs, job_contents)
        .where(jobs.c.id.in_(taken), jobs.c.tenant.in_(select(endpoints.c.tenant)))
    )
    for job in connection.execute(subscribed).all():
        announce(connection, job.tenant, f"job.{job.status}", job.id)
        if job.options and (event_of := events.get(job.endpoint)):
            stored = select(job_contents.c.outcome).where(job_contents.c.job_id == job.id)
            outcome = codec.decode(connection.execute(stored).scalar_one(), Outcome)
            if kind := event_of(codec.decode(job.options, dict[str, Any]), outcome):
                announce(connection, job.tenant, kind, job.id)


def read_delivery(connection: Connection, delivery_id: str) -> Delivery | None:
    """None if it has been made, or its endpoint is gone."""
    query = select(deliveries, teams.is_stopped(endpoints.c.tenant).label("is_team_stopped"))
    query = query.join_from(deliveries, endpoints, endpoints.c.id == deliveries.c.endpoint_id)
    row = connection.execute(query.where(deliveries.c.id == delivery_id)).one_or_none()
    if row and (endpoint := read(connection, row.endpoint_id, None)):
        return Delivery(row.id, endpoint, row.event, row.failures, row.is_team_stopped)
    return None


def count_failure(connection: Connection, delivery_id: str) -> None:
    ours = update(deliveries).where(deliveries.c.id == delivery_id)
    connection.execute(ours.values(failures=deliveries.c.failures + 1))


def remove_delivery(connection: Connection, delivery_id: str) -> None:
    connection.execute(delete(deliveries).where(deliveries.c.id == delivery_id))


def _new_secret() -> str:
    return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()


def _endpoint(row: Row[*tuple[Any, ...]]) -> Endpoint:
    keys = [secret for secret in (row.secret, row.old_secret) if secret]
    subscription = codec.decode(row.settings, Subscription)
    return Endpoint(row.id, subscription, keys, row.created_at, row.updated_at)
