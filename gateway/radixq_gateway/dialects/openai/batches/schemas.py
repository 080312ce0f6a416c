"""The batch object, for /openapi.json. A field with a default may be absent."""

from typing import Literal

from pydantic import BaseModel

from radixq_gateway.dialects.openai.responses.schemas import ResponseUsage


class RequestCounts(BaseModel):
    total: int
    completed: int
    failed: int
    cancelled: int = 0
    expired: int = 0


class BatchError(BaseModel):
    code: str
    message: str
    line: int | None
    param: str | None


class BatchErrors(BaseModel):
    object: Literal["list"]
    data: list[BatchError]


class Batch(BaseModel):
    id: str
    object: Literal["batch"]
    endpoint: str
    model: str | None
    status: Literal[
        "validating",
        "in_progress",
        "finalizing",
        "completed",
        "failed",
        "expired",
        "cancelling",
        "cancelled",
    ]
    input_file_id: str
    output_file_id: str | None
    error_file_id: str | None
    completion_window: str
    created_at: int
    expires_at: int
    in_progress_at: int | None
    finalizing_at: int | None
    cancelling_at: int | None
    completed_at: int | None
    failed_at: int | None
    expired_at: int | None
    cancelled_at: int | None
    request_counts: RequestCounts
    errors: BatchErrors | None
    usage: ResponseUsage | None
    metadata: dict[str, str]
