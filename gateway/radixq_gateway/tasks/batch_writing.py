"""A batch's last stage: one line of the output or error file for each line of the input."""

from itertools import takewhile
from typing import Any

from msgspec.structs import replace
from sqlalchemy import Connection

from radixq_gateway.dialects.batches import answer_line, unanswered_line
from radixq_gateway.following import PURGED
from radixq_gateway.results import body_of
from radixq_shared.ids import new_id
from radixq_shared.jobs import Failure, Status
from radixq_shared.store import Store, batch_lines, batches, files, purging, records, webhooks
from radixq_shared.store.batch_lines import Line
from radixq_shared.store.batches import Batch, Stage
from radixq_shared.store.clock import now
from radixq_shared.store.jobs import Content
from radixq_shared.store.records import StoredJob

MAX_LINES = 256
MAX_BYTES = 4 << 20  # of their stored outcomes

UNANSWERED = {
    Status.CANCELLED: Failure(
        400, "batch_cancelled", "The batch was cancelled before this request ran."
    ),
    Status.EXPIRED: Failure(504, "batch_expired", "The batch expired before this request ran."),
}


def begin(connection: Connection, batch: Batch, ending: Status) -> None:
    """Every job has ended."""
    totals = batches.count(connection, batch, with_usage=True)
    totals = replace(totals, failed=batch.lines - totals.completed)
    ids = {
        "output": new_id("file-") if totals.completed else None,
        "error": new_id("file-") if totals.failed else None,
    }
    changes = {"stage": Stage.WRITING, "cursor": 0, "ending": ending, "totals": totals}
    changes |= {f"{use}_file_id": id for use, id in ids.items()}
    if batches.advance(connection, batch, finalizing_at=now(), **changes):
        for use, id in ids.items():
            if id:
                files.begin(connection, id, batch.tenant, f"{batch.id}_{use}.jsonl", "batch_output")


async def write_some(store: Store, batch: Batch) -> None:
    assert batch.ending
    if (piece := await store.read(_Piece, batch)).last_number:
        await store.write(piece.record)
    else:
        await store.write(end, batch, batch.ending)


def end(connection: Connection, /, batch: Batch, ending: Status, **changes: Any) -> None:
    if batches.advance(
        connection, batch, stage=Stage.ENDED, ending=ending, ended_at=now(), **changes
    ):
        batch_lines.discard(connection, batch.id)
        for file_id in filter(None, (batch.output_file_id, batch.error_file_id)):
            files.publish(connection, file_id, batch.output_lifetime)
        webhooks.announce(connection, batch.tenant, f"batch.{ending}", batch.id)


class _Piece:
    """The next lines of both files."""

    def __init__(self, connection: Connection, batch: Batch) -> None:
        self.last_number = 0
        self._batch = batch
        self._output: list[bytes] = []
        self._errors: list[bytes] = []
        self._transient: list[str] = []
        lines = batch_lines.after(connection, batch.id, batch.cursor, MAX_LINES)
        job_ids = [line.job_id for line in lines if line.job_id]
        jobs = {job.id: job for job in records.read_some(connection, job_ids, MAX_BYTES)}
        for line in takewhile(lambda line: not line.job_id or line.job_id in jobs, lines):
            self._add(line, jobs.get(line.job_id or ""))

    def record(self, connection: Connection) -> None:
        batch = self._batch
        if batches.advance(connection, batch, cursor=self.last_number):
            for id, pieces in (
                (batch.output_file_id, self._output),
                (batch.error_file_id, self._errors),
            ):
                if id and pieces:
                    files.append(connection, id, b"".join(pieces))
            purging.purge(connection, self._transient)
            batch_lines.discard(connection, batch.id, up_to=self.last_number)

    def _add(self, line: Line, job: StoredJob | None) -> None:
        batch, self.last_number = self._batch, line.number
        names = (f"{batch.id.replace('batch_', 'batch_req_')}-{line.number}", line.custom_id)
        if job and job.content == Content.TRANSIENT:
            self._transient.append(job.id)
        if job and job.status == Status.COMPLETED:  # even if it has been deleted, as it was counted
            self._output += answer_line(*names, job.id, body_of(job) if job.outcome else PURGED)
            return
        failure = line.refusal or (job and ((job.outcome and job.outcome.error) or PURGED))
        if failure and failure not in UNANSWERED.values():
            self._errors += answer_line(*names, line.job_id, failure)
        else:
            assert batch.ending
            self._errors += unanswered_line(*names, UNANSWERED[batch.ending])
