"""Responses and their events, for /openapi.json. A field with a default may be absent."""

from typing import Literal

from pydantic import BaseModel, Field, RootModel

from radixq_gateway.dialects.openai.errors import Error, ErrorDetail
from radixq_gateway.dialects.openai.schemas import TokenLogprob
from radixq_gateway.translation.draft import Json
from radixq_shared.jobs import ReasoningEffort


class OutputText(BaseModel):
    type: Literal["output_text"]
    text: str
    annotations: tuple[()]
    logprobs: list[TokenLogprob] = []


class ReasoningPart(BaseModel):
    type: Literal["reasoning_text"]
    text: str


class SummaryPart(BaseModel):
    type: Literal["summary_text"]
    text: str


class InputTextPart(BaseModel):
    type: Literal["input_text"]
    text: str


class InputImagePart(BaseModel):
    type: Literal["input_image"]
    image_url: str | None = None
    file_id: str = ""
    detail: Literal["auto", "low", "high", "original"]


class InputFilePart(BaseModel):
    type: Literal["input_file"]
    file_id: str = ""
    file_data: str = ""
    file_url: str = ""
    filename: str = ""
    detail: Literal["auto", "low", "high"]


class _Item(BaseModel):
    id: str
    status: Literal["in_progress", "completed", "incomplete"]


class OutputMessage(_Item):
    type: Literal["message"]
    role: Literal["assistant"]
    content: list[OutputText]


class ReasoningItem(_Item):
    type: Literal["reasoning"]
    summary: list[SummaryPart]
    content: list[ReasoningPart]
    encrypted_content: str = ""


class _CallItem(_Item):
    call_id: str
    name: str
    namespace: str = ""


class FunctionCallItem(_CallItem):
    type: Literal["function_call"]
    arguments: str


class CustomCallItem(_CallItem):
    type: Literal["custom_tool_call"]
    input: str


class MessageItem(_Item):
    type: Literal["message"]
    role: Literal["system", "developer", "user", "assistant"]
    content: list[InputTextPart | InputImagePart | InputFilePart | OutputText]
    phase: Literal["commentary", "final_answer"] = "final_answer"


class FunctionOutputItem(_Item):
    type: Literal["function_call_output", "custom_tool_call_output"]
    call_id: str
    output: str | list[InputTextPart | InputImagePart | InputFilePart]


class CompactionItem(_Item):
    type: Literal["compaction"]
    encrypted_content: str


OutputItem = OutputMessage | ReasoningItem | FunctionCallItem | CustomCallItem | CompactionItem


class InputItem(
    RootModel[MessageItem | ReasoningItem | FunctionCallItem | CustomCallItem | FunctionOutputItem]
):
    pass


class InputTokensDetails(BaseModel):
    cached_tokens: int
    cache_write_tokens: int


class OutputTokensDetails(BaseModel):
    reasoning_tokens: int


class ResponseUsage(BaseModel):
    input_tokens: int
    input_tokens_details: InputTokensDetails
    output_tokens: int
    output_tokens_details: OutputTokensDetails
    total_tokens: int


class ResponseError(BaseModel):
    code: Literal["server_error", "invalid_prompt"]
    message: str


class IncompleteDetails(BaseModel):
    reason: Literal["max_output_tokens"]


class ResponseTextFormat(BaseModel):
    type: Literal["text", "json_object", "json_schema"]
    name: str = ""
    description: str = ""
    definition: Json = Field({}, alias="schema")
    strict: bool = False


class ResponseText(BaseModel):
    format: ResponseTextFormat
    verbosity: Literal["low", "medium", "high"] = "medium"


class ResponseReasoning(BaseModel):
    effort: ReasoningEffort | None
    summary: Literal["auto", "concise", "detailed"] | None


class NamedTool(BaseModel):
    type: Literal["function", "custom"]
    name: str
    namespace: str = ""


class _Tool(BaseModel):
    name: str
    description: str


class OfferedFunction(_Tool):
    type: Literal["function"]
    parameters: Json
    strict: bool


class CustomToolFormat(BaseModel):
    type: Literal["text", "grammar"]
    syntax: Literal["lark", "regex"] = "lark"
    definition: str = ""


class OfferedCustomTool(_Tool):
    type: Literal["custom"]
    format: CustomToolFormat


class OfferedNamespace(_Tool):
    type: Literal["namespace"]
    tools: list[OfferedFunction | OfferedCustomTool]


OfferedTool = OfferedFunction | OfferedCustomTool | OfferedNamespace


class AllowedTools(BaseModel):
    type: Literal["allowed_tools"]
    mode: Literal["none", "auto", "required"]
    tools: list[NamedTool]


class AdditionalToolsItem(_Item):
    type: Literal["additional_tools"]
    role: Literal["developer"]
    tools: list[OfferedTool]


class ConversationItem(RootModel[InputItem | AdditionalToolsItem | CompactionItem]):
    pass


class ConversationName(BaseModel):
    id: str


class Conversation(ConversationName):
    object: Literal["conversation"]
    created_at: int
    metadata: dict[str, str]


class InputTokens(BaseModel):
    object: Literal["response.input_tokens"]
    input_tokens: int


class Response(BaseModel):
    id: str
    object: Literal["response"]
    created_at: int
    model: str
    status: Literal["queued", "in_progress", "completed", "incomplete", "failed", "cancelled"]
    output: list[OutputItem]
    usage: ResponseUsage | None
    error: ResponseError | None
    incomplete_details: IncompleteDetails | None
    metadata: dict[str, str]
    # The rest repeats the request.
    background: bool
    conversation: ConversationName | None
    instructions: str | None
    max_output_tokens: int | None
    max_tool_calls: int | None
    parallel_tool_calls: bool
    previous_response_id: str | None
    prompt_cache_key: str = ""
    reasoning: ResponseReasoning
    safety_identifier: str = ""
    store: bool
    temperature: float
    text: ResponseText
    tool_choice: Literal["none", "auto", "required"] | NamedTool | AllowedTools
    tools: list[OfferedTool]
    top_logprobs: int
    top_p: float
    truncation: Literal["auto", "disabled"]
    user: str = ""


class _Event(BaseModel):
    sequence_number: int


class _ItemEvent(_Event):
    item_id: str
    output_index: int


class _PartEvent(_ItemEvent):
    content_index: int


class ResponseStatusEvent(_Event):
    type: Literal[
        "response.created",
        "response.in_progress",
        "response.completed",
        "response.incomplete",
        "response.failed",
    ]
    response: Response


class OutputItemEvent(_Event):
    type: Literal["response.output_item.added", "response.output_item.done"]
    output_index: int
    item: OutputItem


class ContentPartEvent(_PartEvent):
    type: Literal["response.content_part.added", "response.content_part.done"]
    part: OutputText | ReasoningPart


class TextDeltaEvent(_PartEvent):
    type: Literal["response.output_text.delta"]
    delta: str
    logprobs: list[TokenLogprob]


class TextDoneEvent(_PartEvent):
    type: Literal["response.output_text.done"]
    text: str
    logprobs: list[TokenLogprob]


class ReasoningDeltaEvent(_PartEvent):
    type: Literal["response.reasoning_text.delta"]
    delta: str


class ReasoningDoneEvent(_PartEvent):
    type: Literal["response.reasoning_text.done"]
    text: str


class _SummaryEvent(_ItemEvent):
    summary_index: int


class SummaryPartEvent(_SummaryEvent):
    type: Literal["response.reasoning_summary_part.added", "response.reasoning_summary_part.done"]
    part: SummaryPart


class SummaryDeltaEvent(_SummaryEvent):
    type: Literal["response.reasoning_summary_text.delta"]
    delta: str


class SummaryDoneEvent(_SummaryEvent):
    type: Literal["response.reasoning_summary_text.done"]
    text: str


class CustomInputDeltaEvent(_ItemEvent):
    type: Literal["response.custom_tool_call_input.delta"]
    delta: str


class CustomInputDoneEvent(_ItemEvent):
    type: Literal["response.custom_tool_call_input.done"]
    input: str


class ArgumentsDeltaEvent(_ItemEvent):
    type: Literal["response.function_call_arguments.delta"]
    delta: str


class ArgumentsDoneEvent(_ItemEvent):
    type: Literal["response.function_call_arguments.done"]
    name: str
    arguments: str


class ResponseErrorEvent(_Event):
    type: Literal["error"]
    message: str
    param: str | None
    code: str
    error: ErrorDetail


ResponseEvent = (
    ResponseStatusEvent
    | OutputItemEvent
    | ContentPartEvent
    | TextDeltaEvent
    | TextDoneEvent
    | ReasoningDeltaEvent
    | ReasoningDoneEvent
    | SummaryPartEvent
    | SummaryDeltaEvent
    | SummaryDoneEvent
    | CustomInputDeltaEvent
    | CustomInputDoneEvent
    | ArgumentsDeltaEvent
    | ArgumentsDoneEvent
    | ResponseErrorEvent
    | Error
)
