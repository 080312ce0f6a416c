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
_TOO_LONG = "prompt is too long"  # clients look for these words, and then shorten the conversation


def error_body(failure: Failure) -> Json:
    usual = "api_error" if failure.status >= 500 else "invalid_request_error"
    message = failure.message
    if failure.code == "context_length_exceeded" and _TOO_LONG not in message:
        message = f"{_TOO_LONG}: {message}"
    details = {"error_code": failure.code}
    error = {"type": _TYPES.get(failure.status, usual), "message": message, "details": details}
    return {"type": "error", "error": error}
