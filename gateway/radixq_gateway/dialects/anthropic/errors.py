"""Anthropic's error body."""

from radixq_gateway.translation.draft import Json
from radixq_shared.jobs import Failure

_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    409: "conflict_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
    504: "timeout_error",
}


def error_body(failure: Failure) -> Json:
    usual = "api_error" if failure.status >= 500 else "invalid_request_error"
    kind, details = _TYPES.get(failure.status, usual), {"error_code": failure.code}
    error = {"type": kind, "message": failure.message, "details": details}
    return {"type": "error", "error": error}
