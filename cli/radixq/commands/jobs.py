"""`radixq jobs`. They need only the database: gateways and workers act on what they find there."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from radixq.databases import opened
from radixq.flags import with_flags
from radixq.tables import Format, FormatOption, print_rows
from radixq_shared.errors import CommandError
from radixq_shared.ids import is_id
from radixq_shared.jobs import Status
from radixq_shared.settings import Backends

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from radixq_shared.store.jobs.records import StoredJob

app = typer.Typer(help="Look at jobs, cancel them and retry them.", no_args_is_help=True)

PAGE = 1000

JobId = Annotated[str, typer.Argument(metavar="ID", help="The job's id.")]
_COLUMNS = ["id", "status", "endpoint", "model", "created_at", "attempts", "worker", "error_code"]


@app.command("list")
@with_flags
def list_jobs(
    backends: Backends,
    status: Annotated[
        Status | None, typer.Option(envvar="RADIXQ_STATUS", help="List only jobs with this status.")
    ] = None,
    batch: Annotated[
        str | None, typer.Option(envvar="RADIXQ_BATCH", help="List this batch's lines instead.")
    ] = None,
    limit: Annotated[
        int, typer.Option(min=1, envvar="RADIXQ_LIMIT", help="The most jobs to list.")
    ] = 20,
    format: FormatOption = Format.TABLE,
) -> None:
    """List the latest jobs of all keys, without batch lines."""
    from radixq_shared.store.jobs import records
    from radixq_shared.store.sql import paging

    wanted = records.JobFilter(status=status, batch_id=batch)
    rows: list[list[object]] = []
    after, has_more = None, True
    with opened(backends) as database, database.reading() as connection:
        while has_more and len(rows) < limit:  # a page ends early if its results are large
            window = paging.Window(min(limit - len(rows), PAGE), after)
            found, has_more = records.list_jobs(connection, None, wanted, window)
            rows += [[getattr(job, name) for name in _COLUMNS] for job in found]
            after = found[-1].id if found else after
    print_rows(_COLUMNS, rows, format)


@app.command()
@with_flags
def show(job_id: JobId, backends: Backends) -> None:
    """Print a job with its request and its result, as JSON."""
    from radixq_gateway.dialects.registry import DIALECTS
    from radixq_gateway.jobs.results import job_json
    from radixq_gateway.translation.json_pieces import whole_json
    from radixq_shared.store.jobs import records

    with opened(backends) as database, database.reading() as connection:
        job, request = _find(connection, job_id), records.read_request(connection, job_id)
    whole = job_json(job, DIALECTS, sees_fleet=True) | {
        "batch_id": job.batch_id,
        "request": request,
    }
    print(json.dumps(json.loads(whole_json(whole)), indent=2))


@app.command()
@with_flags
def cancel(job_id: JobId, backends: Backends) -> None:
    """Cancel a job. A running job stops at its worker's next heartbeat."""
    from radixq_shared.store.jobs import lifecycle

    with opened(backends) as database, database.writing() as connection:
        if (job := _find(connection, job_id)).finished_at:
            raise CommandError(f"The job has ended already: it is {job.status}.")
        lifecycle.cancel(connection, job_id)


@app.command()
@with_flags
def retry(job_id: JobId, backends: Backends) -> None:
    """Run a failed, cancelled or expired job again, under the same id."""
    from radixq_gateway.dialects.registry import DIALECTS
    from radixq_shared.store.jobs import records

    with opened(backends) as database, database.writing() as connection:
        job = _find(connection, job_id)
        if job.batch_id:
            raise CommandError("The job is a line of a batch. Send that line in a new batch.")
        if job.outcome is None and job.finished_at:
            raise CommandError("The job's prompt is no longer stored.")
        if not records.retry(connection, job_id, DIALECTS.end_events):
            raise CommandError(f"The job is {job.status}, so it cannot be retried.")


def _find(connection: "Connection", job_id: str) -> "StoredJob":
    from radixq_shared.store.jobs import records

    if is_id(job_id) and (job := records.read(connection, job_id)):
        return job
    raise CommandError(f"There is no job {job_id!r}.")
