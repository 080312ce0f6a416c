"""Every failure as OpenAI's error body."""

import logging
from collections.abc import Mapping
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from radixq_gateway.dialects.parameters import error_body
from radixq_gateway.dialects.parsing import describe
from radixq_gateway.http.responses import INTERNAL_ERROR, JsonResponse
from radixq_shared.broker import BrokerUnavailable
from radixq_shared.errors import RequestError
from radixq_shared.jobs import Failure
from radixq_shared.store import StoreUnavailable

log = logging.getLogger(__name__)


def install(app: FastAPI) -> None:
    expected = (RequestError, RequestValidationError, HTTPException, ClientDisconnect)
    for kind in (*expected, StoreUnavailable, BrokerUnavailable, Exception):
        app.add_exception_handler(kind, handle)


def error_response(failure: Failure, headers: Mapping[str, str] | None = None) -> Response:
    headers = dict(headers or {})
    if failure.code in ("unavailable", "no_worker"):
        headers["retry-after"] = "2"
    elif failure.status >= 500 or failure.status == 409:
        # Or the SDK would repeat a job that is still running, or one that crashes engines.
        headers["x-should-retry"] = "false"
    return JsonResponse(error_body(failure), failure.status, headers)


async def handle(request: Request, error: Exception) -> Response:
    match error:
        case RequestError():
            return error_response(error.failure, error.headers)
        case RequestValidationError():
            problem = error.errors()[0]
            return error_response(describe(problem, problem["loc"][1:]))
        case HTTPException(status_code=status):
            message = f"{error.detail}: {request.method} {request.url.path}"
            failure = Failure(status, HTTPStatus(status).name.lower(), message)
            return error_response(failure, error.headers)
        case ClientDisconnect():
            return error_response(Failure(400, "incomplete_body", "The body was cut short."))
        case StoreUnavailable() | BrokerUnavailable():
            log.warning("%s", error)
            part = "database" if isinstance(error, StoreUnavailable) else "broker"
            return error_response(Failure(503, "unavailable", f"The {part} is unavailable."))
    return error_response(INTERNAL_ERROR)
