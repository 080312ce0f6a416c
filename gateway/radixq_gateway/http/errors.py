"""Every failure as OpenAI's error body."""

import logging
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from radixq_gateway.dialects.parameters import error_body
from radixq_gateway.http.responses import INTERNAL_ERROR, JsonResponse
from radixq_shared.broker import BrokerUnavailable
from radixq_shared.errors import RequestError
from radixq_shared.jobs import Failure
from radixq_shared.store import StoreUnavailable

log = logging.getLogger(__name__)

# Steps that pydantic puts in a location, and that are not in the request.
_UNION_TAGS = ("text", "image_url", "refusal")


def install(app: FastAPI) -> None:
    expected = (RequestError, RequestValidationError, HTTPException, ClientDisconnect)
    for kind in (*expected, StoreUnavailable, BrokerUnavailable, Exception):
        app.add_exception_handler(kind, _handle)


def error_response(failure: Failure) -> Response:
    headers = {}
    if failure.code in ("unavailable", "no_worker"):
        headers["retry-after"] = "2"
    elif failure.status >= 500:
        # Or the SDK would repeat a job that is still running, or one that crashes engines.
        headers["x-should-retry"] = "false"
    return JsonResponse(error_body(failure), failure.status, headers)


async def _handle(request: Request, error: Exception) -> Response:
    match error:
        case RequestError():
            return error_response(error.failure)
        case RequestValidationError():
            return error_response(_invalid(error.errors()[0]))
        case HTTPException(status_code=status):
            message = f"{error.detail}: {request.method} {request.url.path}"
            response = error_response(Failure(status, HTTPStatus(status).name.lower(), message))
            response.headers.update(error.headers or {})
            return response
        case ClientDisconnect():
            return error_response(Failure(400, "incomplete_body", "The body was cut short."))
        case StoreUnavailable() | BrokerUnavailable():
            log.warning("%s", error)
            part = "database" if isinstance(error, StoreUnavailable) else "broker"
            return error_response(Failure(503, "unavailable", f"The {part} is unavailable."))
    return error_response(INTERNAL_ERROR)


def _invalid(problem: dict[str, Any]) -> Failure:
    param, after_index = "", False
    for step in problem["loc"][1:]:
        if isinstance(step, int):
            param += f"[{step}]"
        elif not (after_index and step in _UNION_TAGS) and step != "[key]":
            param += f".{step}"
        after_index = isinstance(step, int)
    if not (param := param.removeprefix(".")):
        return Failure(400, "invalid_value", f"The body is invalid: {problem['msg']}.")
    if problem["type"] == "missing":
        return Failure(400, "missing_required_parameter", f"`{param}` is required.", param)
    if problem["type"] == "extra_forbidden":
        return Failure(400, "unknown_parameter", f"`{param}` is not a known parameter.", param)
    return Failure(400, "invalid_value", f"`{param}` is invalid: {problem['msg']}.", param)
