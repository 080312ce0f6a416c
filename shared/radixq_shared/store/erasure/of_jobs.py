"""Erasing jobs whether or not they have ended, and finding the later jobs that quote them."""

from collections.abc import Collection, Sequence

from sqlalchemy import Connection, Select, select

from radixq_shared.jobs import CANCELLED, Outcome, Status
from radixq_shared.store.jobs import lifecycle, purging
from radixq_shared.store.jobs.purging import SLICE
from radixq_shared.store.schema import SHARES_CONVERSATION, jobs, stored_conversations, turns
from radixq_shared.store.tenants.webhooks import EndEvents


def erase(connection: Connection, job_ids: Collection[str], events: EndEvents) -> int:
    """Returns how many had content. A running job's worker adds its usage at its next heartbeat."""
    cancelled = Outcome(Status.CANCELLED, error=CANCELLED)
    lifecycle.end_where(connection, jobs.c.id.in_(job_ids), cancelled)
    return purging.purge(connection, job_ids, events)


def continuations(connection: Connection, job_ids: Collection[str]) -> Sequence[str]:
    """Some of the jobs whose history has the turn of one of these, purged or not."""
    tree = select(turns.c.id).where(turns.c.id.in_(job_ids)).cte("tree", recursive=True)
    tree = tree.union(select(turns.c.id).where(turns.c.parent_id == tree.c.id))
    later = select(jobs.c.id).where(jobs.c.history_id.in_(select(tree.c.id)))
    return connection.scalars(later.limit(SLICE)).all()


def conversations(connection: Connection, job_ids: Collection[str]) -> Sequence[str]:
    """The stored conversations that these jobs took part in."""
    theirs = stored_conversations.c.id.in_(_conversation_ids(job_ids))
    return connection.scalars(select(stored_conversations.c.id).where(theirs)).all()


def in_same_conversations(connection: Connection, job_ids: Collection[str]) -> Sequence[str]:
    """Some of the other jobs that have a history from those conversations."""
    theirs = jobs.c.conversation_id.in_(_conversation_ids(job_ids))
    others = select(jobs.c.id).where(theirs, SHARES_CONVERSATION, jobs.c.id.not_in(job_ids))
    return connection.scalars(others.limit(SLICE)).all()


def _conversation_ids(job_ids: Collection[str]) -> Select[str]:
    return select(jobs.c.conversation_id).where(jobs.c.id.in_(job_ids)).correlate(None)
