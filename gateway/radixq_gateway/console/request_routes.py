"""What the console's pages about requests read."""

import asyncio
import io
import time
from datetime import UTC, datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from sqlalchemy import Connection

from radixq_gateway.console import transcript
from radixq_gateway.console.private_route import PrivateRoute
from radixq_gateway.http.responses import JsonResponse
from radixq_gateway.routes.context import gateway_of, not_found
from radixq_gateway.routes.pagination import Name
from radixq_gateway.translation.draft import Json
from radixq_shared import image_files
from radixq_shared.errors import RequestError
from radixq_shared.ids import is_id
from radixq_shared.jobs import Status
from radixq_shared.store.batch import batches
from radixq_shared.store.jobs import attempts, images, records
from radixq_shared.store.jobs.lifecycle import Content
from radixq_shared.store.reports import batch_results, overview, retries, search
from radixq_shared.store.reports.batch_results import LineResult
from radixq_shared.store.reports.search import Criteria, Hit, Place

router = APIRouter(prefix="/requests", route_class=PrivateRoute)

PAGE = 50
SEARCH_SECONDS = 1.0  # after which a search reports what it has, and how far back it got
PREVIEW_PIXELS = 1600, 1600

Moment = Annotated[
    datetime | None, Query(ge=datetime(1970, 1, 1, tzinfo=UTC), le=datetime(9999, 1, 1, tzinfo=UTC))
]


@router.get("")
async def find_requests(
    request: Request,
    text: Name = None,
    status: Status | Literal["unsuccessful", "server_fault"] | None = None,
    error_code: Name = None,
    model: Name = None,
    key_name: Name = None,
    end_user: Name = None,
    worker: Name = None,
    batch_id: Name = None,
    with_batches: bool = False,
    slower_than: Annotated[float | None, Query(ge=0, le=1e8)] = None,
    ended_since: Moment = None,
    before: Moment = None,
    before_id: Name = None,
) -> Response:
    statuses = (status,) if isinstance(status, Status) else ()
    wanted = Criteria(
        text=(text or "").strip(),
        statuses=search.UNSUCCESSFUL_STATUSES if status == "unsuccessful" else statuses,
        server_faults=status == "server_fault",
        error_code=error_code,
        ended_since=ended_since and ended_since.astimezone(UTC),
        end_user=end_user,
        model=model,
        key_name=key_name,
        worker=worker,
        batch_id=batch_id,
        with_batches=with_batches,
        slower_than=slower_than,
    )
    place = Place(before.astimezone(UTC), before_id or "") if before else None
    store, deadline = gateway_of(request).store, time.monotonic() + SEARCH_SECONDS
    batch = await store.browse(batches.read, wanted.text) if is_id(wanted.text) else None
    if batch:
        return JsonResponse({"batch_id": batch.id})
    lines = await store.browse(_lines_without_jobs, wanted.text) if wanted.text else []
    found: list[Hit] = []
    while True:
        hits, place = await store.browse(search.find, wanted, place, PAGE - len(found))
        found += hits
        # What was asked for by its client's id does not wait for a search of the prompts.
        is_named = any(wanted.text in (hit.custom_id, hit.client_request_id) for hit in hits)
        if is_named or place is None or len(found) == PAGE or time.monotonic() > deadline:
            break
    retried = await store.browse(retries.of_jobs, [hit.id for hit in found])
    rows = [vars(hit) | {"retries": retried[hit.id]} for hit in found]
    return JsonResponse({"found": rows, "lines": lines, "next": place})


@router.get("/{job_id}")
async def open_request(job_id: str, request: Request) -> Response:
    if is_id(job_id) and (details := await gateway_of(request).store.browse(_details, job_id)):
        return JsonResponse(details)
    raise not_found("request", job_id)


@router.get("/{job_id}/images/{sha256}")
async def preview_image(job_id: str, sha256: str, request: Request) -> Response:
    """As the model was given it, in a format and a size that any browser can show."""
    store = gateway_of(request).store
    data = await store.browse(_image, job_id, sha256) if is_id(job_id) else None
    if data is None:
        raise not_found("image", sha256)
    try:
        async with request.app.state.decoding:
            preview = await asyncio.to_thread(_jpeg, data)
    except image_files.BadImage as error:  # such as one that a gateway with higher limits took
        raise RequestError(f"The image {error}.", code="invalid_image") from error
    return Response(preview, media_type="image/jpeg")


def _lines_without_jobs(connection: Connection, custom_id: str) -> list[LineResult]:
    """Such as refused ones, which no search of requests can find."""
    lines = batch_results.with_custom_id(connection, custom_id, PAGE)
    return [line for line in lines if line.id is None]


def _details(connection: Connection, job_id: str) -> Json | None:
    if (entry := search.entry(connection, job_id)) is None:
        return None
    job, asked = records.read(connection, job_id), records.read_request(connection, job_id)
    content = transcript.of(job, asked) if job and asked and job.content == Content.KEPT else None
    return {
        "job": entry,
        "attempts": attempts.read(connection, job_id),
        "retries": retries.of_jobs(connection, [job_id])[job_id],
        "content": content,
        "now": overview.clock(connection),
    }


def _image(connection: Connection, job_id: str, sha256: str) -> bytes | None:
    jobs = records.read_without_outcomes(connection, [job_id])
    if not jobs or jobs[0].content != Content.KEPT:
        return None
    asked = records.read_request(connection, job_id)
    if asked is None or sha256 not in {image.sha256 for image in asked.images}:
        return None
    return images.read(connection, [sha256]).get(sha256)


def _jpeg(data: bytes) -> bytes:
    picture, file = image_files.decode(data), io.BytesIO()
    picture.thumbnail(PREVIEW_PIXELS)
    picture.save(file, "JPEG", quality=88, subsampling=0)
    return file.getvalue()
