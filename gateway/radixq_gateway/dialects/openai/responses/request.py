"""OpenAI's /v1/responses: the request. The response is in `output.py`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field

from radixq_gateway.dialects.openai.conversation import ConversationParameters, check_message_counts
from radixq_gateway.dialects.openai.parameters import PARAMS
from radixq_gateway.dialects.openai.responses import schemas
from radixq_gateway.dialects.openai.responses.conversations import (
    ConversationParam,
    items_to_store,
    reply_items,
)
from radixq_gateway.dialects.openai.responses.history import CONTINUATION
from radixq_gateway.dialects.openai.responses.input import (
    AdditionalTools,
    CompactionTrigger,
    Input,
    ItemReference,
    Located,
    ignored_in,
    located,
)
from radixq_gateway.dialects.openai.responses.items import ItemStyle
from radixq_gateway.dialects.openai.responses.messages import to_messages
from radixq_gateway.dialects.openai.responses.options import Reasoning, TextOptions
from radixq_gateway.dialects.openai.responses.output import (
    pending_response,
    response,
    webhook_event,
)
from radixq_gateway.dialects.openai.responses.references import dereferenced
from radixq_gateway.dialects.openai.responses.stream import ResponseStream
from radixq_gateway.dialects.openai.responses.tools import (
    Toolbox,
    ToolChoice,
    Tools,
    hosted_tools,
    with_additions,
)
from radixq_gateway.translation.archive import Archive
from radixq_gateway.translation.constraints import json_text
from radixq_gateway.translation.draft import ChatDraft, ConversationTurn, Draft, DraftMessage, Json
from radixq_gateway.translation.endpoint import Endpoint, EventSchema
from radixq_gateway.translation.fields import Count, MaxTokens
from radixq_gateway.translation.models import open_options
from radixq_shared.errors import refuse
from radixq_shared.jobs import Truncation
from radixq_shared.settings import RequestLimits

# What a response repeats of its request as it is.
_ECHOED = {
    "background",
    "instructions",
    "max_output_tokens",
    "parallel_tool_calls",
    "previous_response_id",
    "store",
    "temperature",
    "top_logprobs",
    "top_p",
}
_ECHOED_IF_GIVEN = {"max_tool_calls", "prompt_cache_key", "safety_identifier", "truncation", "user"}


class ResponsesRequest(ConversationParameters):
    input: Input = []
    instructions: str | None = None
    previous_response_id: Annotated[str, Field(max_length=200)] | None = None
    conversation: ConversationParam | None = None
    background: bool = False
    max_output_tokens: MaxTokens | None = None
    n: Literal[1] = 1
    include: Annotated[list[str], Field(max_length=32, fail_fast=True)] = []
    reasoning: Reasoning | None = None
    text: TextOptions = TextOptions()
    tools: Tools = []
    tool_choice: ToolChoice | None = None
    max_tool_calls: Count | None = None  # it limits only hosted tools, which are never called
    truncation: Literal["auto", "disabled"] = "disabled"

    @classmethod
    def check_lengths(cls, body: Json, limits: RequestLimits) -> None:
        super().check_lengths(body, limits)
        check_message_counts(body, "input", limits)

    def draft(self) -> Draft:
        if self.conversation and self.previous_response_id:
            refuse("conversation", "cannot go with `previous_response_id`")
        items = located(self.input, "input")
        self._check_trigger(items)
        if not (self.conversation or any(isinstance(i, ItemReference) for i in self.input)):
            return self._whole_draft(items)
        turn = ConversationTurn(self.conversation.checked()) if self.conversation else None
        # What it chooses among may be stored, so the choice is checked with the stored items.
        unchosen = self.model_copy(update={"tool_choice": None})
        return replace(unchosen._draft_of(items), turn=turn, recall=self._recall)

    @property
    def _compacts(self) -> bool:
        return bool(self.input) and isinstance(self.input[-1], CompactionTrigger)

    def _check_trigger(self, items: Sequence[Located]) -> None:
        for param, item in items:
            if isinstance(item, CompactionTrigger) and item is not self.input[-1]:
                refuse(param, "is a `compaction_trigger`, which must be the last item")
        if self._compacts and self.conversation:
            refuse("conversation", 'cannot be compacted. Use `truncation: "auto"`')

    def _recall(self, archive: Archive) -> Draft:
        own = list(dereferenced(self.input, "input", archive))
        if not self.conversation:
            return self._whole_draft(own)
        past = self.conversation.read(archive)
        known = {item.id for _, item in past}
        own = [(param, item) for param, item in own if item.id not in known]
        draft, start = self._whole_draft(past + own), len(self._instructions())
        history = range(start, start + len(to_messages(past)))
        style = ItemStyle.of(draft.options).to_options()
        turn = ConversationTurn(self.conversation.id, history, items_to_store(own), style)
        return replace(draft, turn=turn)

    def _whole_draft(self, items: Sequence[Located]) -> Draft:
        if not (self.previous_response_id or any(item.to_message(at) for at, item in items)):
            refuse("input", "is required", code="missing_required_parameter")
        return self._draft_of(items)

    def _draft_of(self, items: Sequence[Located]) -> Draft:
        added = [t for _, item in items if isinstance(item, AdditionalTools) for t in item.tools]
        toolbox = Toolbox(with_additions(self.tools, added), self.tool_choice)
        tools = toolbox.use(self.parallel_tool_calls)
        constraint = self.constraint(self.text.format.constraint())
        if self._compacts:  # they are meant for the answers, and a summary is plain text
            tools = constraint = None
        chat = ChatDraft(
            self._instructions() + to_messages(items),
            tools,
            json_text(self.chat_template_kwargs),
            reasoning_effort=self.reasoning.effort if self.reasoning else None,
        )
        wants_logprobs = self.top_logprobs or "message.output_text.logprobs" in self.include
        return Draft(
            model=self.model,
            prompts=[chat],
            sampling=self.sampling(
                self.max_output_tokens, self.top_logprobs if wants_logprobs else None
            ),
            stream=self.stream,
            constraint=constraint,
            truncation=Truncation(drop="messages") if self.truncation == "auto" else None,
            metadata=self.metadata,
            end_user=self.end_user,
            options=self._echoed() | toolbox.echoed() | self._style(toolbox).to_options(),
            open_options=open_options(self),
            keep_content=self.store,
            cache_key=self.prompt_cache_key,
            background=self.background,
            continues=self.previous_response_id,
            ignored=[*hosted_tools(self.tools, "tools"), *ignored_in(self.input, "input")],
        )

    def _instructions(self) -> list[DraftMessage]:
        text = "\n\n".join(filter(None, [self.instructions, self.text.instruction]))
        return [DraftMessage("system", [text])] if text else []

    def _style(self, toolbox: Toolbox) -> ItemStyle:
        return ItemStyle(
            toolbox.renamed,
            as_summary=bool(self.reasoning and self.reasoning.wanted_summary),
            with_encrypted_content="reasoning.encrypted_content" in self.include,
            as_compaction=self._compacts,
        )

    def _echoed(self) -> Json:
        echoed = self.model_dump(include=_ECHOED | (_ECHOED_IF_GIVEN & self.model_fields_set))
        if self.reasoning:
            echoed["reasoning"] = self.reasoning.echoed()
        if self.conversation:
            echoed["conversation"] = {"id": self.conversation.id}
        return echoed | {"text": self.text.echoed()}


RESPONSES = Endpoint(
    path="/v1/responses",
    id_prefix="resp_",
    request=ResponsesRequest,
    params=PARAMS | {"prompts": "input", "max_tokens": "max_output_tokens"},
    body=response,
    body_schema=schemas.Response,
    stream=ResponseStream,
    event_schema=EventSchema(schemas.ResponseEvent),
    pending_body=pending_response,
    webhook_event=webhook_event,
    unstored_options=lambda options: options | {"store": False},
    continuation=CONTINUATION,
    reply_items=reply_items,
)
