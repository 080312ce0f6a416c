"""A batch's last stage: one line of the output or error file for each line of the input."""

import weakref
from collections.abc import Iterable, Iterator
from itertools import takewhile
from tempfile import SpooledTemporaryFile
from typing import Any

from msgspec.structs import replace
from sqlalchemy import Connection

from radixq_gateway.dialects.openai.batches.lines import answer_line, unanswered_line
from radixq_gateway.jobs.results import body_of
from radixq_gateway.translation.endpoint import Endpoint
from radixq_shared.ids import new_id
from radixq_shared.jobs import PURGED, Failure, Status
from radixq_shared.store import Store
from radixq_shared.store.batch import batch_lines, batches, files, line_results
from radixq_shared.store.batch.batch_lines import Line
from radixq_shared.store.batch.batches import Batch, Stage, Totals
from radixq_shared.store.batch.line_results import Result
from radixq_shared.store.jobs import purging, records
from radixq_shared.store.jobs.lifecycle import Content
from radixq_shared.store.jobs.records import StoredJob
from radixq_shared.store.sql.clock import now
from radixq_shared.store.tenants import webhooks
from radixq_shared.store.tenants.webhooks import JOB_EVENTS_ONLY

MAX_LINES = 256
MAX_BYTES = 4 << 20  # of their stored outcomes

UNANSWERED = {
    Status.CANCELLED: Failure(
        400, "batch_cancelled", "The batch was cancelled before this request finished."
    ),
    Status.EXPIRED: Failure(
        504, "batch_expired", "The batch expired before this request finished."
    ),
}
BROKEN = Failure(500, "internal_error", "The server failed on this batch; see its log.")


def begin(connection: Connection, batch: Batch, ending: Status) -> None:
    """Every job has ended."""
    totals = batches.count(connection, batch, with_usage=True)
    if ending == Status.COMPLETED and totals.expired:  # the workers saw the deadline pass first
        ending = Status.EXPIRED
    never_loaded = batch.lines - totals.ended
    if ending == Status.CANCELLED:
        totals = replace(totals, cancelled=totals.cancelled + never_loaded)
    else:
        totals = replace(totals, expired=totals.expired + never_loaded)
    changes = {"stage": Stage.WRITING, "cursor": 0, "ending": ending, "finalizing_at": now()}
    _advance(connection, batch, totals, **changes)


async def write_some(store: Store, batch: Batch, endpoint: Endpoint) -> None:
    if (piece := await store.read(_Piece, batch, endpoint)).last_number:
        await store.add(piece.record)
    else:
        await store.write(finish, batch)


def finish(connection: Connection, batch: Batch) -> None:
    """Publish the files, which are whole."""
    assert batch.ending
    assert batch.totals
    # The output is empty if every answer was deleted before it was written.
    output_id = batch.output_file_id if batch.totals.completed else None
    if _end(connection, batch, batch.ending, output_file_id=output_id):
        for file_id in filter(None, (output_id, batch.error_file_id)):
            files.publish(connection, file_id, batch.output_lifetime)
        if batch.output_file_id and not output_id:
            files.remove(connection, batch.output_file_id)


def abandon(connection: Connection, /, batch: Batch, ending: Status, **changes: Any) -> None:
    """End a batch without results. A file that is partly written would pass for a whole one."""
    if _end(connection, batch, ending, output_file_id=None, error_file_id=None, **changes):
        for file_id in filter(None, (batch.output_file_id, batch.error_file_id)):
            files.remove(connection, file_id)


def _advance(connection: Connection, batch: Batch, totals: Totals, **changes: Any) -> Batch | None:
    """Change the batch if it is still as it was read, and begin the files that its totals need."""
    lines = {"output": totals.completed, "error": totals.ended - totals.completed}
    begun = {"output": batch.output_file_id, "error": batch.error_file_id}
    new = {use: new_id("file-") for use in lines if lines[use] and not begun[use]}
    changes |= {f"{use}_file_id": file_id for use, file_id in new.items()}
    if not batches.advance(connection, batch, totals=totals, **changes):
        return None
    for use, file_id in new.items():
        files.begin(connection, file_id, batch.tenant, f"{batch.id}_{use}.jsonl", "batch_output")
    return batches.read(connection, batch.id)


def _end(connection: Connection, /, batch: Batch, ending: Status, **changes: Any) -> bool:
    changes |= {"stage": Stage.ENDED, "ending": ending, "ended_at": now()}
    if has_ended := batches.advance(connection, batch, **changes):
        if batch.stage != Stage.CHECKING:
            _record_unwritten(connection, batch)
        batch_lines.discard(connection, batch.id)
        webhooks.announce(connection, batch.tenant, f"batch.{ending}", batch.id)
    return has_ended


def _record_unwritten(connection: Connection, batch: Batch) -> None:
    """Lines are left over only if the batch has failed. Those that it never loaded fail with it."""
    number = 0
    while lines := batch_lines.after(connection, batch.id, number, MAX_LINES):
        results = [
            line_results.of(x) if x.job_id or x.refusal else Result(x, Status.FAILED, BROKEN)
            for x in lines
        ]
        line_results.record(connection, batch.id, results)
        number = lines[-1].number


class _Lines:
    """They move to a temporary file if they are large, as a single line may be."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(4 * MAX_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def add(self, line: Iterable[bytes]) -> None:
        for piece in line:
            self._file.write(piece)

    def chunks(self) -> Iterator[bytes]:
        self._file.seek(0)
        return iter(lambda: self._file.read(MAX_BYTES), b"")


class _Piece:
    """The next lines of both files."""

    def __init__(self, connection: Connection, batch: Batch, endpoint: Endpoint) -> None:
        self.last_number = 0
        self._batch = batch
        self._endpoint = endpoint
        self._output, self._errors = _Lines(), _Lines()
        self._results: list[Result] = []
        self._transient: list[str] = []
        self._purged: list[str] = []
        self._deleted = 0  # lines that completed, but whose answers have been deleted since
        lines = batch_lines.after(connection, batch.id, batch.cursor, MAX_LINES)
        job_ids = [line.job_id for line in lines if line.job_id]
        jobs = {job.id: job for job in records.read_some(connection, job_ids, MAX_BYTES)}
        for line in takewhile(lambda line: not line.job_id or line.job_id in jobs, lines):
            self._add(line, jobs.get(line.job_id or ""))

    def record(self, connection: Connection) -> None:
        totals = self._batch.totals
        assert totals
        completed, failed = totals.completed - self._deleted, totals.failed + self._deleted
        totals = replace(totals, completed=completed, failed=failed)
        if not (batch := _advance(connection, self._batch, totals, cursor=self.last_number)):
            return
        for file_id, lines in (
            (batch.output_file_id, self._output),
            (batch.error_file_id, self._errors),
        ):
            for chunk in lines.chunks():
                assert file_id
                files.append(connection, file_id, chunk)
        line_results.record(connection, batch.id, self._results)
        line_results.purge_of_jobs(connection, self._purged)
        purging.purge(connection, self._transient, JOB_EVENTS_ONLY)
        batch_lines.discard(connection, batch.id, up_to=self.last_number)

    def _add(self, line: Line, job: StoredJob | None) -> None:
        batch, self.last_number = self._batch, line.number
        assert batch.ending
        names = (f"{batch.id.replace('batch_', 'batch_req_')}-{line.number}", line.custom_id)
        if job and job.content == Content.TRANSIENT:
            self._transient.append(job.id)
        if job and job.content == Content.PURGED:  # its line may only now be going on record
            self._purged.append(job.id)
        result = line_results.of(line)
        if line.refusal:
            self._errors.add(answer_line(*names, None, line.refusal))
        elif job is None:
            result = Result(line, batch.ending, UNANSWERED[batch.ending])
            self._errors.add(unanswered_line(*names, UNANSWERED[batch.ending]))
        elif job.status == Status.EXPIRED or job.status == batch.ending == Status.CANCELLED:
            result = Result(line, failure=UNANSWERED[job.status])
            self._errors.add(unanswered_line(*names, UNANSWERED[job.status]))
        elif job.outcome is None:
            if job.status == Status.COMPLETED:  # any other job has a code that says more
                self._deleted += 1
                result = Result(line, Status.FAILED, PURGED)
            self._errors.add(answer_line(*names, job.id, PURGED))
        elif job.outcome.error:
            error = self._endpoint.rename_param(job.outcome.error)
            result = Result(line, failure=error)
            self._errors.add(answer_line(*names, job.id, error))
        else:
            self._output.add(answer_line(*names, job.id, body_of(job, self._endpoint)))
        self._results.append(result)
