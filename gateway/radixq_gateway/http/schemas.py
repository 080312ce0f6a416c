"""The fields that each kind of response is sure to have, for /openapi.json."""

from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel

from radixq_shared.jobs import Status, Task

Item = TypeVar("Item")
Object = dict[str, Any]


class ErrorDetail(BaseModel):
    message: str
    type: str
    param: str | None
    code: str


class Error(BaseModel):
    error: ErrorDetail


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


class Model(BaseModel):
    id: str
    object: Literal["model"]
    created: int
    owned_by: str
    max_model_len: int
    task: Task


class Models(BaseModel):
    object: Literal["list"]
    data: list[Model]


class PromptUsage(BaseModel):
    prompt_tokens: int
    total_tokens: int
    prompt_tokens_details: dict[str, int]


class TokenUsage(PromptUsage):
    completion_tokens: int


class Answer(BaseModel):
    index: int
    logprobs: Object | None
    finish_reason: Literal["stop", "length", "tool_calls"]


class AnswerMessage(BaseModel):
    role: Literal["assistant"]
    content: str | None


class ChatAnswer(Answer):
    message: AnswerMessage


class TextAnswer(Answer):
    text: str


class ChatCompletion(BaseModel):
    id: str
    object: Literal["chat.completion"]
    created: int
    model: str
    choices: list[ChatAnswer]
    usage: TokenUsage
    metadata: dict[str, str]


class Completion(BaseModel):
    id: str
    object: Literal["text_completion"]
    created: int
    model: str
    choices: list[TextAnswer]
    usage: TokenUsage


class Embedding(BaseModel):
    object: Literal["embedding"]
    index: int
    embedding: list[float] | str


class Classification(BaseModel):
    index: int
    label: str
    probs: list[float]


class Pooled(BaseModel, Generic[Item]):
    id: str
    object: Literal["list"]
    created: int
    model: str
    data: list[Item]
    usage: PromptUsage


class StoredMessage(BaseModel):
    id: str
    role: str
    content: str | None
    content_parts: list[Object] | None


class ResponseItem(BaseModel):
    id: str
    type: str


class Response(BaseModel):
    id: str
    object: Literal["response"]
    created_at: int
    model: str
    status: Literal["queued", "in_progress", "completed", "incomplete", "failed", "cancelled"]
    output: list[ResponseItem]
    usage: Object | None
    error: Object | None
    metadata: dict[str, str]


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
    result: Object | list[Object] | None
    error: ErrorDetail | None


class File(BaseModel):
    id: str
    object: Literal["file"]
    bytes: int
    created_at: int
    expires_at: int | None
    filename: str
    purpose: str
    status: Literal["processed"]


class Batch(BaseModel):
    id: str
    object: Literal["batch"]
    endpoint: str
    status: str
    input_file_id: str
    output_file_id: str | None
    error_file_id: str | None
    completion_window: str
    created_at: int
    expires_at: int
    request_counts: dict[Literal["total", "completed", "failed", "cancelled", "expired"], int]
    errors: Object | None
    usage: Object | None
    metadata: dict[str, str]


class WebhookEndpoint(BaseModel):
    id: str
    object: Literal["webhook_endpoint"]
    name: str
    url: str
    event_types: list[str]
    signing_secret_hint: str
    created_at: int
    updated_at: int


class WebhookEndpointWithSecret(WebhookEndpoint):
    signing_secret: str


class WebhookTest(BaseModel):
    object: Literal["webhook_endpoint.test"]
    webhook_endpoint_id: str
    event_type: str
    status_code: int
    success: Literal[True]


class EventTypes(BaseModel):
    object: Literal["list"]
    data: list[str]


class Health(BaseModel):
    status: Literal["ok"]


class Readiness(BaseModel):
    ready: bool
    store: bool
    broker: bool
    worker: bool
