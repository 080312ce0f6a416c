"""OpenAI's error body."""

from pydantic import BaseModel

from radixq_gateway.translation.draft import Json
from radixq_shared.jobs import Failure


class ErrorDetail(BaseModel):
    message: str
    type: str
    param: str | None
    code: str


class Error(BaseModel):
    error: ErrorDetail


def error_body(failure: Failure) -> Json:
    kind = "server_error" if failure.status >= 500 else "invalid_request_error"
    if failure.status == 429:
        kind = "rate_limit_error"
    fields = {"message": failure.message, "type": kind, "param": failure.param}
    return {"error": fields | {"code": failure.code}}
