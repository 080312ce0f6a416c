"""OpenAI's Files, which here hold batches' input and output, and the files that messages name."""

import mimetypes
from typing import Annotated, Literal, get_args
from urllib.parse import quote

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field
from python_multipart.exceptions import FormParserError
from starlette.datastructures import FormData, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.types import Send

from radixq_gateway.auth.permissions import Access
from radixq_gateway.dialects.openai import schemas
from radixq_gateway.dialects.openai.batches.request import Lifetime
from radixq_gateway.http.body import bounded_stream
from radixq_gateway.http.ignored_fields import report_ignored
from radixq_gateway.http.operation import Operation
from radixq_gateway.http.responses import JsonResponse, WhileConnected
from radixq_gateway.jobs.results import seconds
from radixq_gateway.observability.middleware import note
from radixq_gateway.routes.context import caller_of, find, gateway_of
from radixq_gateway.routes.pagination import Name, Order, page_response
from radixq_gateway.routes.schemas import Deleted
from radixq_gateway.translation.draft import Json
from radixq_gateway.translation.limits import enforce
from radixq_gateway.translation.models import RequestModel
from radixq_gateway.translation.parsing import validate
from radixq_shared.errors import RequestError, first_line, refuse
from radixq_shared.ids import new_id
from radixq_shared.store import Store, StoreFull
from radixq_shared.store.batch import files
from radixq_shared.store.batch.files import CHUNK_BYTES, File
from radixq_shared.store.sql.disk.errors import is_disk_full
from radixq_shared.store.sql.paging import Window

router = APIRouter(prefix="/v1/files")

Purpose = Literal["batch", "vision", "user_data", "assistants"]

FORM_BYTES = 16 << 10  # what an upload may have besides its file
_FORM_SCHEMA = {
    "type": "object",
    "required": ["file"],
    "properties": {
        "file": {"type": "string", "format": "binary"},
        "purpose": {"enum": list(get_args(Purpose))},
    },
}


class UploadFields(RequestModel):
    """Anthropic's clients upload here too, with no purpose and their own name for the lifetime."""

    purpose: Purpose = "user_data"
    anchor: Literal["created_at"] = Field("created_at", alias="expires_after[anchor]")
    lifetime: Lifetime | None = Field(None, alias="expires_after[seconds]")
    expires_in_seconds: Lifetime | None = None


@router.post(
    "",
    openapi_extra={"requestBody": {"content": {"multipart/form-data": {"schema": _FORM_SCHEMA}}}},
)
@Operation(Access.CLIENT, returns=schemas.File)
async def upload_file(request: Request) -> Response:
    """The upload passes through a temporary file on its way to the store."""
    gateway, caller = gateway_of(request), caller_of(request)
    gateway.store.require_room()
    least = int(request.headers.get("content-length", 0)) - FORM_BYTES
    await gateway.storage_limits.require_room(caller, max(least, 1))
    form = await _form(request)
    try:
        if not isinstance(upload := form.get("file"), UploadFile):
            refuse("file", "must be a file in the form", code="missing_required_parameter")
        fields, ignored = validate(
            UploadFields, {k: v for k, v in form.items() if k != "file"}, gateway.limits
        )
        report_ignored(request, ignored)
        enforce(gateway.limits, "max_file_bytes", size := upload.size or 0, "file")
        await gateway.storage_limits.require_room(caller, size)
        with gateway.storage_limits.counting(caller, size):
            return JsonResponse(_json(await _store(gateway.store, caller.tenant, upload, fields)))
    finally:
        await form.close()


@router.get("")
@Operation(Access.KEY_HOLDER, returns=schemas.Files)
async def list_files(
    request: Request,
    purpose: Name = None,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 10_000,
    after: str | None = None,
    order: Order = "desc",
    page: Annotated[str | None, Query(description="Anthropic's name for `after`.")] = None,
) -> Response:
    store = gateway_of(request).store
    window = Window(limit, after or page, newest_first=order == "desc")
    found, has_more = await store.read(files.list_files, caller_of(request).sees, purpose, window)
    next_page = found[-1].id if has_more else None
    return page_response([_json(file) for file in found], has_more, next_page=next_page)


@router.get("/{file_id}")
@Operation(Access.CLIENT, returns=schemas.File)
async def retrieve_file(file_id: str, request: Request) -> Response:
    return JsonResponse(_json(await find(request, "file", files.read, file_id)))


@router.get(
    "/{file_id}/content",
    response_class=Response,
    responses={200: {"content": {"application/octet-stream": {}}}},
)
@Operation(Access.CLIENT)
async def download_file(file_id: str, request: Request) -> Response:
    store, file = gateway_of(request).store, await find(request, "file", files.read, file_id)

    disposition = f"attachment; filename*=UTF-8''{quote(file.filename, safe='')}"
    headers = [
        (b"content-type", b"application/octet-stream"),
        (b"content-length", str(file.size).encode()),  # by which a client tells a cut download
        (b"content-disposition", disposition.encode()),
    ]

    async def answer(send: Send) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        for start in range(0, file.size, CHUNK_BYTES):
            # The status has been sent, so it is too late to answer an outage with a 503.
            chunk = await store.read_patiently(files.read_range, file.id, start, CHUNK_BYTES)
            if not chunk:
                note(request, code="file_deleted")
                return  # without the body's end, so the server closes the connection
            await send({"type": "http.response.body", "body": chunk, "more_body": True})
        await send({"type": "http.response.body"})

    return WhileConnected(answer)


@router.delete("/{file_id}")
@Operation(Access.CLIENT, returns=Deleted)
async def delete_file(file_id: str, request: Request) -> Response:
    file = await find(request, "file", files.read, file_id)
    await gateway_of(request).store.write(files.remove, file.id)
    return JsonResponse({"id": file.id, "object": "file", "deleted": True})


async def _store(store: Store, tenant: str, upload: UploadFile, fields: UploadFields) -> File:
    file_id, name = new_id("file-"), (upload.filename or "file")[:255]
    await store.add(files.begin, file_id, tenant, name, fields.purpose)
    try:
        while chunk := await upload.read(CHUNK_BYTES):
            await store.add(files.append, file_id, chunk)
        return await store.write(
            files.publish, file_id, fields.lifetime or fields.expires_in_seconds
        )
    except StoreFull:  # its own chunks may be what fills the disk
        await store.write(files.remove, file_id)
        await store.check_disk()
        raise


async def _form(request: Request) -> FormData:
    limit = gateway_of(request).limits.max_file_bytes + FORM_BYTES
    pieces = bounded_stream(request, limit, "--max-file-bytes")
    try:
        if "multipart/form-data" not in request.headers.get("content-type", "").lower():
            raise MultiPartException("it must be multipart/form-data")
        limits = {"max_files": 1, "max_fields": 8, "max_part_size": FORM_BYTES}
        async with gateway_of(request).drain.end.enforced():
            return await MultiPartParser(request.headers, pieces, **limits).parse()
    except (MultiPartException, FormParserError, ValueError, LookupError) as error:
        reason = first_line(error).removesuffix(".")
        raise RequestError(f"The form is invalid: {reason}.", code="invalid_form") from error
    except OSError as error:
        # Python finds no temporary folder if it can write to none.
        if not (is_disk_full(error) or isinstance(error, FileNotFoundError)):
            raise
        message = "The gateway's temporary folder has no room for this upload."
        raise RequestError(message, code="disk_full", status=503) from error


def _json(file: File) -> Json:
    return {
        "id": file.id,
        "object": "file",
        "bytes": file.size,
        "created_at": seconds(file.created_at),
        "expires_at": seconds(file.expires_at),
        "filename": file.filename,
        "purpose": file.purpose,
        "status": "processed",
        "type": "file",
        "size_bytes": file.size,
        "mime_type": mimetypes.guess_type(f"/{file.filename}")[0] or "application/octet-stream",
    }
