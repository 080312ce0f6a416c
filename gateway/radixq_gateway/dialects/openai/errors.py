"""OpenAI's error body."""

from pydantic import BaseModel

from radixq_gateway.translation.draft import Json
from radixq_gateway.translation.errors import error_json
from radixq_shared.jobs import Failure


class ErrorDetail(BaseModel):
    message: str
    type: str
    param: str | None
    code: str


class Error(BaseModel):
    error: ErrorDetail


def error_body(failure: Failure) -> Json:
    return {"error": error_json(failure)}
