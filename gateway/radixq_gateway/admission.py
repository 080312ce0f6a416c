"""The last refusals, and the commit after which a job will run."""

from dataclasses import dataclass, replace
from datetime import datetime

from sqlalchemy import Connection
from sqlalchemy.exc import IntegrityError

from radixq_gateway import quotas
from radixq_gateway.feeder import Feeder
from radixq_shared.background import Background
from radixq_shared.broker import Broker, BrokerUnavailable
from radixq_shared.errors import RequestError
from radixq_shared.store import Store, StoreUnavailable, jobs, records, recovery, spending
from radixq_shared.store.jobs import NewJob
from radixq_shared.store.keys import Quota


class Repeated(Exception):
    """Another request has taken the job's idempotency key."""


@dataclass(frozen=True)
class Receipt:
    created_at: datetime
    held: bool  # the feeder will publish it
    headers: dict[str, str]


class Admission:
    def __init__(
        self, store: Store, broker: Broker, feeder: Feeder, background: Background
    ) -> None:
        self._store = store
        self._broker = broker
        self._feeder = feeder
        self._background = background

    async def accept(self, job: NewJob, quota: Quota, reply_to: str | None) -> Receipt:
        if not self._broker.ready:
            raise BrokerUnavailable("The broker is unavailable")
        if self._feeder.must_hold(job):
            job = replace(job, held=True, worker=None)
        if quota.tokens_per_minute is not None:
            job = replace(job, estimated_tokens=quotas.estimate_tokens(job.request))
        write = _Acceptance(quota, job, reply_to)
        try:
            answer = await self._store.write(write)
        except StoreUnavailable:
            # With an idempotency key, the client's next try finds the job if there is one.
            if write.may_be_committed and job.idempotency_key is None:
                self._background.spawn(self._store.write_patiently(recovery.withdraw, job.id))
            raise
        except IntegrityError as error:
            if job.idempotency_key is None:
                raise
            raise Repeated from error
        if isinstance(answer, RequestError):
            raise answer
        return answer


@dataclass
class _Acceptance:
    """The write. A connection that breaks during its commit leaves the outcome unknown."""

    quota: Quota
    job: NewJob
    reply_to: str | None
    may_be_committed: bool = False

    def __call__(self, connection: Connection) -> Receipt | RequestError:
        if self.may_be_committed and (stored := records.read(connection, self.job.id)):
            return Receipt(stored.created_at, self.job.held, {})
        answer = _accept_within(connection, self.quota, self.job, self.reply_to)
        self.may_be_committed = True
        return answer


def _accept_within(
    connection: Connection, quota: Quota, job: NewJob, reply_to: str | None
) -> Receipt | RequestError:
    """A refusal is returned, because raising it would undo the commit that it shares."""
    headers = {}
    if job.key_name and quota != Quota():
        spent = spending.lock_and_count(connection, job.key_name, job.tenant)
        if refusal := quotas.refusal(quota, spent):
            return refusal
        headers = quotas.headers(quota, spent.plus(job.estimated_tokens))
    return Receipt(jobs.accept(connection, job, reply_to), job.held, headers)
