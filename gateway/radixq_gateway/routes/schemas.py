"""The response bodies of radixq's own routes, for /openapi.json."""

from typing import Generic, Literal, TypeVar

from pydantic import BaseModel, Field

from radixq_gateway.translation.draft import Json
from radixq_shared.jobs import Status

Item = TypeVar("Item")


class Page(BaseModel, Generic[Item]):
    object: Literal["list"]
    data: list[Item]
    first_id: str | None
    last_id: str | None
    has_more: bool


class Deleted(BaseModel):
    id: str
    object: str
    deleted: bool


class JobError(BaseModel):
    message: str
    type: str
    param: str | None
    code: str


class Job(BaseModel):
    id: str
    object: Literal["job"]
    status: Status
    endpoint: str
    model: str
    created_at: int
    expires_at: int
    finished_at: int | None
    attempts: int
    worker: str | None
    result: Json | list[Json] | None = Field(description="What a plain call to `endpoint` returns.")
    error: JobError | None


class Health(BaseModel):
    status: Literal["ok"]


class GatewayReadiness(BaseModel):
    ready: bool
    store: bool
    broker: bool


class Readiness(GatewayReadiness):
    disk: bool
    temporary_folder: bool
    worker: bool
