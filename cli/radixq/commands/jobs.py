"""`radixq jobs`. They need only the database: gateways and workers act on what they find there."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from radixq.databases import opened
from radixq.flags import with_flags
from radixq.tables import Format, FormatOption, print_rows
from radixq_shared.errors import CommandError
from radixq_shared.jobs import Status
from radixq_shared.settings import Backends
from radixq_shared.terminal import printable

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from radixq_shared.store.jobs.records import StoredJob

app = typer.Typer(help="Look at jobs, cancel them and retry them.", no_args_is_help=True)

PAGE = 1000
MAX_CANDIDATES = 5  # that a message lists for an ambiguous id

JobId = Annotated[
    str,
    typer.Argument(
        metavar="ID",
        help="The job's id, its `x-request-id`, its `custom_id`, or the client's own request id.",
    ),
]
_LOGGED = ["batch_id", "request_id", "client_request_id", "custom_id", "end_user", "finish_reason"]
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
    from radixq_shared.store.reports import search

    with opened(backends) as database, database.reading() as connection:
        job = _find(connection, job_id)
        request, entry = records.read_request(connection, job.id), search.entry(connection, job.id)
    whole = job_json(job, DIALECTS, sees_fleet=True) | {
        **{name: getattr(entry, name) for name in _LOGGED},
        "metadata": job.metadata,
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
        lifecycle.cancel(connection, job.id)


@app.command()
@with_flags
def retry(job_id: JobId, backends: Backends) -> None:
    """Run a failed, cancelled or expired job again, under the same id."""
    from radixq_gateway.dialects.registry import DIALECTS
    from radixq_shared.store.jobs import costs, records

    with opened(backends) as database, database.writing() as connection:
        job = _find(connection, job_id)
        if job.batch_id:
            raise CommandError("The job is a line of a batch. Send that line in a new batch.")
        if job.outcome is None and job.finished_at:
            raise CommandError("The job's prompt is no longer stored.")
        if costs.is_in_closed_month(connection, job.id):
            raise CommandError("The job is in an earlier month's cost report. Send it again.")
        if not records.retry(connection, job.id, DIALECTS.end_events):
            raise CommandError(f"The job is {job.status}, so it cannot be retried.")


def _find(connection: "Connection", name: str) -> "StoredJob":
    from radixq_shared.store.jobs import records
    from radixq_shared.store.reports import batch_results, search

    name = name.encode(errors="replace").decode()  # an argument need not be UTF-8
    ids = search.known_as(connection, name, MAX_CANDIDATES)
    if len(ids) > 1:
        raise CommandError(f"Several jobs have the id {name!r}. The newest are {', '.join(ids)}.")
    if ids and (job := records.read(connection, ids[0])):
        return job
    for line in batch_results.with_custom_id(connection, name, limit=1):
        reason = printable(line.error_message or "")
        raise CommandError(f"Line {line.line} of {line.batch_id} got no job. {reason}")
    raise CommandError(f"There is no job {name!r}.")
