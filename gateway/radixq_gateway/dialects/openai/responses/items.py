"""The items that stand for a model's reasoning, text and calls."""

import base64
from collections.abc import Sequence
from typing import Self

import msgspec
from msgspec import Struct, field

from radixq_gateway.dialects.openai.output import token_logprobs
from radixq_gateway.dialects.openai.responses.custom_input import InputReader
from radixq_gateway.dialects.openai.responses.tool_names import ToolName
from radixq_gateway.translation.draft import Json
from radixq_shared.jobs import TokenLogprobs, ToolCall

ID_PREFIXES = {
    "message": "msg_",
    "reasoning": "rs_",
    "function_call": "fc_",
    "function_call_output": "fco_",
    "custom_tool_call": "ctc_",
    "custom_tool_call_output": "ctco_",
    "additional_tools": "at_",
    "compaction": "cmp_",
}
STYLE = "item_style"  # its key among a job's options
_ENCODED = "radixq:"


class ItemStyle(Struct, frozen=True, omit_defaults=True):
    """How a request wants its items. It is stored with the job."""

    tools: dict[str, ToolName] = field(default_factory=dict)  # see `Toolbox.renamed`
    as_summary: bool = False  # a client that asks for a summary shows nothing else of reasoning
    with_encrypted_content: bool = False
    as_compaction: bool = False  # the reply is a summary, which is the only item

    @classmethod
    def of(cls, options: Json) -> Self:
        return msgspec.convert(options.get(STYLE, {}), cls)

    def to_options(self) -> Json:
        return {STYLE: stored} if (stored := msgspec.to_builtins(self)) else {}

    def reasoning(self, text: str) -> Json:
        item: Json = {"type": "reasoning", "summary": [], "content": []}
        if self.as_summary:
            item["summary"] = [{"type": "summary_text", "text": text}]
        else:
            item["content"] = [{"type": "reasoning_text", "text": text}]
        if self.with_encrypted_content and text:
            # Stateless clients send back only this field. The text is no secret: they have it too.
            item["encrypted_content"] = _encode(text)
        return item

    def call(self, call: ToolCall) -> Json:
        tool = self.tools.get(call.name) or ToolName(call.name)
        fields = {"call_id": call.id} | tool.fields
        if tool.type == "custom":
            text = InputReader().read(call.arguments)
            return {"type": "custom_tool_call", **fields, "input": text}
        return {"type": "function_call", **fields, "arguments": call.arguments}


def compaction_item(summary: str) -> Json:
    return {"type": "compaction", "encrypted_content": _encode(summary)}


def _encode(text: str) -> str:
    return _ENCODED + base64.b64encode(text.encode()).decode()


def decode(encrypted_content: str) -> str | None:
    """None if another server wrote it."""
    if not encrypted_content.startswith(_ENCODED):
        return None
    try:
        return base64.b64decode(encrypted_content.removeprefix(_ENCODED), validate=True).decode()
    except ValueError:
        return None


def text_part(text: str, role: str) -> Json:
    if role == "assistant":
        return {"type": "output_text", "text": text, "annotations": []}
    return {"type": "input_text", "text": text}


def message_item(text: str, logprobs: Sequence[TokenLogprobs] | None) -> Json:
    part = text_part(text, "assistant") | {"logprobs": token_logprobs(logprobs or [])}
    return {"type": "message", "role": "assistant", "content": [part]}
