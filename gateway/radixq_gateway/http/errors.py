"""Every failure as an error body in the dialect of the request's path."""

import logging
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from radixq_gateway.dialect import Dialect
from radixq_gateway.http.responses import INTERNAL_ERROR, JsonResponse
from radixq_gateway.observability.middleware import note
from radixq_gateway.translation.parsing import validation_failure
from radixq_shared.broker import BrokerUnavailable
from radixq_shared.errors import RequestError
from radixq_shared.jobs import OUT_OF_BUDGET, Failure
from radixq_shared.logs import about
from radixq_shared.store import StoreFull, StoreUnavailable, TooManyCopies

log = logging.getLogger(__name__)


def install(app: FastAPI) -> None:
    expected = (RequestError, RequestValidationError, HTTPException, ClientDisconnect)
    for kind in (*expected, StoreUnavailable, BrokerUnavailable, Exception):
        app.add_exception_handler(kind, handle)


async def handle(request: Request, error: Exception) -> Response:
    failure = record(request, error)
    headers = dict(error.headers or {}) if isinstance(error, RequestError | HTTPException) else {}
    if failure.status == 503:
        headers["retry-after"] = "2"
    elif failure.status >= 500 or failure.status == 409 or failure.code == OUT_OF_BUDGET.code:
        # Or an SDK would repeat a job that is still running, crashes engines or cannot be paid for.
        headers["x-should-retry"] = "false"
    dialect: Dialect = request.scope["dialect"]
    return JsonResponse(dialect.error_body(failure), failure.status, headers)


def record(request: Request, error: Exception) -> Failure:
    """What to tell the client. It goes into the request's line in the log too."""
    failure = _failure(request, error)
    note(request, code=failure.code)
    request.scope["error_status"] = failure.status  # a stream may have sent its 200 already
    if failure.param:
        note(request, param=failure.param[:200])
    return failure


def _failure(request: Request, error: Exception) -> Failure:
    match error:
        case RequestError():
            return error.failure
        case RequestValidationError():
            problem = error.errors()[0]
            return validation_failure(problem, problem["loc"][1:])
        case HTTPException(status_code=status):
            message = f"{error.detail}: {request.method} {request.url.path}"
            return Failure(status, HTTPStatus(status).name.lower(), message)
        case ClientDisconnect():
            return Failure(400, "incomplete_body", "The body was cut short.")
        case StoreFull():
            return Failure(503, "disk_full", "The database's disk is full, so this was not stored.")
        case TooManyCopies():
            return Failure(503, "unavailable", str(error))
        case StoreUnavailable() | BrokerUnavailable():
            log.warning("%s", error, extra=about(request_id=request.scope["request_id"]))
            part = "database" if isinstance(error, StoreUnavailable) else "broker"
            return Failure(503, "unavailable", f"The {part} is unavailable.")
    return INTERNAL_ERROR
