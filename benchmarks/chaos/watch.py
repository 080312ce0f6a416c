"""The checks that need not wait for the end of a round."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from sqlalchemy.exc import SQLAlchemyError

from benchmarks.chaos.arena import Arena
from benchmarks.traffic import audit
from benchmarks.traffic.records import Journal, Record


class Watch:
    def __init__(self, arena: Arena, journal: Journal) -> None:
        self._arena = arena
        self._journal = journal
        self._taken = 0  # of the journal's ended records
        self._waiting: list[Record] = []  # for their jobs to end, or for the database
        self._read: Counter[Path] = Counter()  # bytes of each log

    async def new_violations(self) -> list[str]:
        self._waiting += self._journal.ended[self._taken :]
        self._taken = len(self._journal.ended)
        return [*self._exits(), *self._tracebacks(), *await self._audit()]

    def _exits(self) -> Iterator[str]:
        arena = self._arena
        workers = arena.workers[:1] if arena.workers_lives.locked() else arena.workers
        for member in workers + arena.gateways + arena.tasks:
            if not member.is_alive:
                yield f"a {member.role.name} exited by itself; see {member.role.log}"

    def _tracebacks(self) -> Iterator[str]:
        for role in self._arena.cluster.roles:
            with role.log.open("rb") as log:
                log.seek(self._read[role.log])
                if b"Traceback" in log.read():
                    yield f"{role.log} has a traceback"
                self._read[role.log] = log.tell()

    async def _audit(self) -> list[str]:
        """By job id. Only the final audit looks for jobs that no client has heard of."""
        ids = [record.job_id for record in self._waiting if record.job_id]
        try:
            jobs = await asyncio.to_thread(audit.stored_jobs, self._arena.cluster, ids)
        except SQLAlchemyError:
            return []
        unfinished = {job.id for job in jobs if not job.outcome}
        due = [record for record in self._waiting if record.job_id not in unfinished]
        self._waiting = [record for record in self._waiting if record.job_id in unfinished]
        ended = [job for job in jobs if job.outcome]
        violations = list(audit.violations(due, ended, self._arena.lost_gateways))
        for record in due:
            record.forget_events()
        return violations
