"""What the console's pages about batches read. They download from `/v1/files`, as clients do."""

from dataclasses import replace
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from sqlalchemy import Connection

from radixq_gateway.console.private_route import PrivateRoute
from radixq_gateway.http.responses import JsonResponse
from radixq_gateway.jobs.results import batch_status
from radixq_gateway.routes.context import gateway_of, not_found
from radixq_gateway.routes.pagination import Name
from radixq_gateway.translation.draft import Json
from radixq_shared.ids import is_id
from radixq_shared.store.batch import batches, files
from radixq_shared.store.batch.batches import Batch, Stage, Totals
from radixq_shared.store.reports import batch_results, overview
from radixq_shared.store.reports.batch_results import LineFilter, LineResult
from radixq_shared.store.reports.search import EXCERPT
from radixq_shared.store.sql.paging import Window

router = APIRouter(prefix="/batches", route_class=PrivateRoute)

BATCHES_PER_PAGE = 25
LINES_PER_PAGE = 50

LineNumber = Annotated[int, Query(ge=0, le=10**9)]


@router.get("")
async def list_batches(request: Request, after: Name = None) -> Response:
    return JsonResponse(await gateway_of(request).store.browse(_page, after))


@router.get("/{batch_id}")
async def open_batch(batch_id: str, request: Request) -> Response:
    if is_id(batch_id) and (details := await gateway_of(request).store.browse(_details, batch_id)):
        return JsonResponse(details)
    raise not_found("batch", batch_id)


@router.get("/{batch_id}/lines")
async def list_lines(
    batch_id: str,
    request: Request,
    after: LineNumber = 0,
    before: LineNumber | None = None,
    unsuccessful: bool = False,
    error_code: Name = None,
    custom_id: Name = None,
) -> Response:
    if not is_id(batch_id):
        raise not_found("batch", batch_id)
    wanted = LineFilter(only_unsuccessful=unsuccessful, error_code=error_code, custom_id=custom_id)
    store = gateway_of(request).store
    return JsonResponse(await store.browse(_lines, batch_id, wanted, after, before))


def progress(batch: Batch, totals: Totals) -> Json:
    """A row of a table of batches."""
    shown = ("id", "key_name", "created_at", "in_progress_at", "ended_at")
    counts = ("completed", "failed", "cancelled", "expired", "ended")
    return {
        **{name: getattr(batch, name) for name in shown},
        **{name: getattr(totals, name) for name in counts},
        "status": batch_status(batch),
        "lines": batch.size,
        "error": batch.errors[0].message if batch.errors else None,
    }


def _page(connection: Connection, after: str | None) -> Json:
    found, has_more = batches.list_batches(connection, None, Window(BATCHES_PER_PAGE, after))
    return {
        "batches": [progress(batch, batches.count(connection, batch)) for batch in found],
        "next": found[-1].id if has_more else None,
        "now": overview.clock(connection),
    }


def _details(connection: Connection, batch_id: str) -> Json | None:
    if (summary := batch_results.summary(connection, batch_id)) is None:
        return None
    batch = summary.batch
    shown = ("endpoint", "models", "expires_at", "metadata", "errors")
    return {
        "batch": progress(batch, summary.totals) | {name: getattr(batch, name) for name in shown},
        "usage": summary.totals.usage,
        "reasons": summary.reasons,
        "input_file": _file(connection, batch.input_file_id),
        "output_file": _result_file(connection, batch, batch.output_file_id),
        "error_file": _result_file(connection, batch, batch.error_file_id),
        "now": overview.clock(connection),
    }


def _lines(
    connection: Connection, batch_id: str, wanted: LineFilter, after: int, before: int | None
) -> Json:
    """A page, and the queries of the pages on either side of it."""
    read = partial(batch_results.lines, connection, batch_id, wanted)
    if before is None:
        lines, has_next = read(LINES_PER_PAGE, after)
        _, has_previous = read(0, before=after + 1)
        previous, following = after + 1, lines[-1].line if lines else after
    else:
        lines, has_previous = read(LINES_PER_PAGE, before=before)
        _, has_next = read(0, before - 1)
        previous, following = lines[0].line if lines else before, before - 1
    return {
        "lines": [_with_ellipsis(line) for line in lines],
        "previous": {"before": previous} if has_previous else None,
        "next": {"after": following} if has_next else None,
    }


def _with_ellipsis(line: LineResult) -> LineResult:
    is_cut = line.answer is not None and len(line.answer) == EXCERPT
    return replace(line, answer=f"{line.answer}…") if is_cut else line


def _result_file(connection: Connection, batch: Batch, file_id: str | None) -> Json:
    if batch.stage != Stage.ENDED:
        return {"state": "pending"}
    return _file(connection, file_id) if file_id else {"state": "none"}


def _file(connection: Connection, file_id: str) -> Json:
    file = files.read(connection, file_id, None)
    return {"state": "stored", **vars(file)} if file else {"state": "deleted"}
