"""Finding and erasing what a team had stored when its erasure began.

What it stores later is left, so that the erasure ends even if the team's keys are still in use.
"""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import (
    ColumnElement,
    ColumnExpressionArgument,
    Connection,
    Table,
    case,
    delete,
    func,
    or_,
    select,
    update,
)

from radixq_shared.jobs import Status
from radixq_shared.store import audit
from radixq_shared.store.audit import Actor
from radixq_shared.store.batch import line_results
from radixq_shared.store.batch.batches import Stage
from radixq_shared.store.jobs import purging
from radixq_shared.store.jobs.purging import SLICE
from radixq_shared.store.schema import (
    LINE,
    LISTED,
    batch_lines,
    batches,
    files,
    jobs,
    stored_conversations,
    webhook_deliveries,
    webhook_endpoints,
)
from radixq_shared.store.sql.clock import now
from radixq_shared.store.sql.paging import Window, page
from radixq_shared.store.tenants import teams


@dataclass(frozen=True)
class Scope:
    tenant: str
    until: datetime

    def covers(self, table: Table) -> ColumnElement[bool]:
        return (table.c.tenant == self.tenant) & (table.c.created_at <= self.until)


def begin(connection: Connection, actor: Actor, name: str) -> Scope:
    team = teams.find(connection, name)
    audit.record(connection, actor, "team.erase", name)
    return Scope(team.id, connection.execute(select(now())).scalar_one())


def remove_endpoints(connection: Connection, scope: Scope) -> int:
    theirs = delete(webhook_endpoints).where(scope.covers(webhook_endpoints))
    return connection.execute(theirs).rowcount


def remove_some_deliveries(connection: Connection) -> int:
    """Of the events whose endpoints are gone. Their tasks then find nothing to send."""
    is_orphan = webhook_deliveries.c.endpoint_id.not_in(select(webhook_endpoints.c.id))
    some = select(webhook_deliveries.c.id).where(is_orphan).limit(SLICE).correlate(None)
    deletion = delete(webhook_deliveries).where(webhook_deliveries.c.id.in_(some))
    return connection.execute(deletion).rowcount


def batch_ids(connection: Connection, scope: Scope, after: str | None) -> list[str]:
    return _ids(connection, batches, after, scope.covers(batches))


def job_ids(connection: Connection, scope: Scope, after: str | None) -> list[str]:
    """But for batches' lines."""
    return _ids(connection, jobs, after, LISTED, scope.covers(jobs))


def line_ids(connection: Connection, batch_id: str, after: str | None) -> list[str]:
    return _ids(connection, jobs, after, LINE, jobs.c.batch_id == batch_id)


def conversation_ids(connection: Connection, scope: Scope) -> list[str]:
    query = select(stored_conversations.c.id).where(scope.covers(stored_conversations))
    return list(connection.scalars(query.limit(SLICE)))


def file_ids(connection: Connection, scope: Scope) -> list[str]:
    """Hidden ones too, such as half-written results, but no upload that is still being stored."""
    is_due = or_(files.c.visible, files.c.purpose == "batch_output", files.c.expires_at <= now())
    return list(connection.scalars(select(files.c.id).where(scope.covers(files), is_due)))


def end_batch(connection: Connection, batch_id: str) -> bool:
    """End it at once and with no results, which voids any step that its task is taking.

    Returns whether it had content.
    """
    ours = update(batches).where(batches.c.id == batch_id)
    connection.execute(
        ours.where(batches.c.stage != Stage.ENDED).values(
            stage=Stage.ENDED,
            ending=Status.CANCELLED,
            cancelling_at=func.coalesce(batches.c.cancelling_at, now()),
            ended_at=now(),
            lines=case((batches.c.stage == Stage.CHECKING, 0), else_=batches.c.lines),
            output_file_id=None,
            error_file_id=None,
        )
    )
    connection.execute(ours.values(errors="[]"))  # their messages may quote the file
    return bool(purging.purge_batches(connection, 0, batch_id))


def erase_some_lines(connection: Connection, batch_id: str) -> bool:
    """The text that lines have apart from their jobs. Says whether there was any."""
    ours = batch_lines.c.batch_id == batch_id
    some = select(batch_lines.c.number).where(ours).limit(SLICE).correlate(None)
    discarded = connection.execute(delete(batch_lines).where(ours, batch_lines.c.number.in_(some)))
    return bool(discarded.rowcount or line_results.purge_some(connection, batch_id, SLICE))


def _ids(
    connection: Connection,
    table: Table,
    after: str | None,
    *conditions: ColumnExpressionArgument[bool],
) -> list[str]:
    query = select(table.c.id).where(*conditions)
    rows, _ = page(connection, table, query, None, Window(SLICE, after, newest_first=False))
    return [row.id for row in rows]
