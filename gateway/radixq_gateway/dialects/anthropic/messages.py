"""Anthropic's /v1/messages."""

from typing import Annotated, Any, Literal

from pydantic import Field

from radixq_gateway.dialects.anthropic import schemas
from radixq_gateway.dialects.anthropic.blocks import Blocks, TextBlock, text_or
from radixq_gateway.dialects.anthropic.conversation import Conversation, MessageParam
from radixq_gateway.dialects.anthropic.events import MessageStream
from radixq_gateway.dialects.anthropic.output import Options, message
from radixq_gateway.dialects.anthropic.thinking import Effort, ThinkingConfig, reasoning_effort
from radixq_gateway.dialects.anthropic.tools import MAX_TOOLS, AnyTool, Toolbox, ToolChoice
from radixq_gateway.dialects.vendor_fields import ANSWER_CHANGING, SYNONYMS
from radixq_gateway.translation.constraints import json_text, only_one, schema
from radixq_gateway.translation.draft import ChatDraft, Draft, Json
from radixq_gateway.translation.endpoint import Endpoint, EventSchema
from radixq_gateway.translation.fields import (
    Count,
    LogitBias,
    ModelName,
    Penalty,
    Probability,
    RepetitionPenalty,
    Seed,
    StopStrings,
    TopK,
)
from radixq_gateway.translation.limits import enforce, list_length
from radixq_gateway.translation.models import ApiRequest, RequestModel, common_options, open_options
from radixq_shared.jobs import STOP_AND_USAGE_VERSION, Constraint, Sampling
from radixq_shared.settings import RequestLimits

_EDITS_THAT_KEEP_ALL = tuple(
    {"edits": [{"type": "clear_thinking_20251015", "keep": keep}]}
    for keep in ("all", {"type": "all"})
)


class OutputFormat(RequestModel):
    type: Literal["json_schema"]
    definition: Json = Field(alias="schema")


class OutputConfig(RequestModel):
    UNSUPPORTED = {"task_budget": ()}

    effort: Effort | None = None
    format: OutputFormat | None = None


class MessageMetadata(RequestModel):
    user_id: Annotated[str, Field(max_length=512)] = ""


class MessagesRequest(ApiRequest):
    UNSUPPORTED = ANSWER_CHANGING | {
        "context_management": (*ANSWER_CHANGING["context_management"], *_EDITS_THAT_KEEP_ALL),
        "compaction": (),
        "resumption": ({"type": "disabled"},),
        "thread": (),
    }
    SYNONYMS = SYNONYMS

    model: ModelName
    max_tokens: Count  # with 0, the prompt is only cached
    messages: Annotated[list[MessageParam], Field(min_length=1, fail_fast=True)]
    system: Annotated[Blocks[TextBlock], text_or(Blocks[TextBlock])] = []
    stream: bool = False
    stop_sequences: StopStrings = []
    temperature: Annotated[float, Field(ge=0, le=2)] = 1
    top_p: Probability = 1
    top_k: TopK = 0
    tools: Annotated[list[AnyTool], Field(max_length=MAX_TOOLS, fail_fast=True)] = []
    tool_choice: ToolChoice = ToolChoice(type="auto")
    thinking: ThinkingConfig | None = None
    output_config: OutputConfig = OutputConfig()
    output_format: OutputFormat | None = None  # the beta's name for `output_config.format`
    metadata: MessageMetadata = MessageMetadata()
    # Hints about cost or speed, none of which changes an answer.
    cache_control: Json = {}
    service_tier: str = "auto"
    speed: str = "standard"
    # Not Anthropic's. They mean the same as in a chat completion.
    seed: Seed | None = None
    min_p: Probability = 0
    frequency_penalty: Penalty = 0
    presence_penalty: Penalty = 0
    repetition_penalty: RepetitionPenalty = 1
    logit_bias: LogitBias = {}
    ignore_eos: bool = False
    chat_template_kwargs: Json = {}
    prompt_cache_key: str = ""
    store: bool = True

    @classmethod
    def check_lengths(cls, body: Json, limits: RequestLimits) -> None:
        stops, messages = body.get("stop_sequences"), body.get("messages")
        enforce(limits, "max_stop_strings", list_length(stops), "stop_sequences")
        enforce(limits, "max_content_parts", list_length(body.get("system")), "system")
        enforce(limits, "max_messages", list_length(messages), "messages")
        num_blocks = _count_nested(messages) - list_length(messages)
        enforce(limits, "max_content_parts", num_blocks, "messages")

    def draft(self) -> Draft:
        toolbox = Toolbox(self.tools)
        conversation = Conversation(self.system, self.messages, toolbox)
        chat = ChatDraft(
            conversation.turns,
            toolbox.use(self.tool_choice),
            json_text(self.chat_template_kwargs),
            conversation.ending,
            reasoning_effort(self.thinking, conversation.effort or self.output_config.effort),
        )
        options = Options(
            max_tokens=self.max_tokens,
            omits_thinking=self.thinking is not None and self.thinking.display == "omitted",
            eager_tools=toolbox.eager,
        )
        return Draft(
            model=self.model,
            prompts=[chat],
            sampling=self._sampling(),
            stream=self.stream,
            constraint=self._constraint(),
            metadata=self.metadata.model_dump(exclude_defaults=True),
            end_user=self.metadata.user_id,
            options=dict(options),
            open_options=open_options(self),
            keep_content=self.store,
            cache_key=self.prompt_cache_key,
            ignored=[*toolbox.ignored, *conversation.ignored],
            min_version=STOP_AND_USAGE_VERSION,
        )

    def _sampling(self) -> Sampling:
        return Sampling(
            max_tokens=self.max_tokens,
            stop=[stop for stop in self.stop_sequences if stop],
            seed=self.seed,
            **common_options(self),
        )

    def _constraint(self) -> Constraint | None:
        given = {
            "output_config.format": self.output_config.format,
            "output_format": self.output_format,
        }
        return only_one(*(schema(each.definition, name) for name, each in given.items() if each))


class CountRequest(MessagesRequest):
    max_tokens: Count = 1


def _count_nested(items: Any) -> int:
    """The items of a list that has not been validated, with all the blocks within them."""
    count = list_length(items)
    for item in items if count else ():
        match item:
            case {"content": list(inner)} | {"source": {"content": list(inner)}}:
                count += _count_nested(inner)
    return count


MESSAGES = Endpoint(
    path="/v1/messages",
    id_prefix="msg_",
    request=MessagesRequest,
    params={
        "prompts": "messages",
        "stop": "stop_sequences",
        "template_variables": "chat_template_kwargs",
        "keep_content": "store",
    },
    body=message,
    body_schema=schemas.AnswerMessage,
    stream=MessageStream,
    event_schema=EventSchema(schemas.MessageEvent),
)
