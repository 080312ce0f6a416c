"""Anthropic's response bodies, for /openapi.json. A field with a default may be absent."""

from typing import Any, Literal

from pydantic import BaseModel

StopReason = Literal[
    "end_turn", "max_tokens", "stop_sequence", "tool_use", "model_context_window_exceeded"
]


class AnswerText(BaseModel):
    type: Literal["text"]
    text: str


class AnswerThinking(BaseModel):
    type: Literal["thinking"]
    thinking: str
    signature: str


class AnswerToolUse(BaseModel):
    type: Literal["tool_use"]
    id: str
    name: str
    input: dict[str, Any]


AnswerBlock = AnswerText | AnswerThinking | AnswerToolUse


class ThinkingTokens(BaseModel):
    thinking_tokens: int


class InputTokenCount(BaseModel):
    input_tokens: int


class MessageUsage(InputTokenCount):
    cache_creation_input_tokens: int
    cache_read_input_tokens: int
    output_tokens: int
    output_tokens_details: ThinkingTokens | None = None


class MessageStop(BaseModel):
    stop_reason: StopReason | None
    stop_sequence: str | None


class AnswerMessage(MessageStop):
    id: str
    type: Literal["message"]
    role: Literal["assistant"]
    model: str
    content: list[AnswerBlock]
    usage: MessageUsage


class MessageErrorCode(BaseModel):
    error_code: str


class MessageErrorDetail(BaseModel):
    type: str
    message: str
    details: MessageErrorCode


class MessageError(BaseModel):
    type: Literal["error"]
    error: MessageErrorDetail


class TextDelta(BaseModel):
    type: Literal["text_delta"]
    text: str


class ThinkingDelta(BaseModel):
    type: Literal["thinking_delta"]
    thinking: str


class SignatureDelta(BaseModel):
    type: Literal["signature_delta"]
    signature: str


class InputJsonDelta(BaseModel):
    type: Literal["input_json_delta"]
    partial_json: str


class MessageStartEvent(BaseModel):
    type: Literal["message_start"]
    message: AnswerMessage


class BlockStartEvent(BaseModel):
    type: Literal["content_block_start"]
    index: int
    content_block: AnswerBlock


class BlockDeltaEvent(BaseModel):
    type: Literal["content_block_delta"]
    index: int
    delta: TextDelta | ThinkingDelta | SignatureDelta | InputJsonDelta


class BlockStopEvent(BaseModel):
    type: Literal["content_block_stop"]
    index: int


class MessageDeltaEvent(BaseModel):
    type: Literal["message_delta"]
    delta: MessageStop
    usage: MessageUsage


class MessageStopEvent(BaseModel):
    type: Literal["message_stop"]


MessageEvent = (
    MessageStartEvent
    | BlockStartEvent
    | BlockDeltaEvent
    | BlockStopEvent
    | MessageDeltaEvent
    | MessageStopEvent
    | MessageError
)
