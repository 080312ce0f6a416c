"""From a request's `system` and `messages` to the turns of a conversation."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Annotated, ClassVar, Literal, NoReturn

from radixq_gateway.dialects.anthropic.blocks import (
    AnyContent,
    Block,
    Blocks,
    ContentBlock,
    RedactedThinkingBlock,
    TextBlock,
    ThinkingBlock,
    ToolReferenceBlock,
    ToolResultBlock,
    ToolUseBlock,
    text_or,
)
from radixq_gateway.dialects.anthropic.thinking import Effort
from radixq_gateway.dialects.anthropic.tools import AnyTool, Toolbox
from radixq_gateway.translation.draft import DraftMessage, PartSource
from radixq_gateway.translation.models import RequestModel, Unsupported
from radixq_shared.errors import refuse
from radixq_shared.jobs import ChatEnding

# Claude Code begins its system prompt with this note to Anthropic's servers. It differs between
# conversations, so none of them would share a cached prefix.
_BILLING_NOTE = "x-anthropic-billing-header:"


class ChangedTool(RequestModel):
    type: Literal["tool_reference", "tool_definition"]
    name: str = ""
    definition: AnyTool | None = None


class ToolChangeBlock(Block):
    type: Literal["tool_addition", "tool_removal"]
    tool: ChangedTool


class TurnConfig(RequestModel):
    effort: Effort | None = None


_MessageBlocks = Blocks[
    AnyContent
    | ThinkingBlock
    | RedactedThinkingBlock
    | ToolUseBlock
    | ToolResultBlock
    | ToolChangeBlock
]


class MessageParam(RequestModel):
    UNSUPPORTED: ClassVar[Unsupported] = {"tool_calls": ([],), "tool_call_id": ()}  # OpenAI's
    ECHOED = {"id", "type", "model", "stop_reason", "stop_sequence", "usage"}

    role: Literal["user", "assistant", "system"]
    content: Annotated[_MessageBlocks, text_or(_MessageBlocks)] | None = None
    # Only for a system message.
    clear_at: Literal["never", "next_user_message"] = "never"
    output_config: TurnConfig = TurnConfig()


_Located = Iterator[tuple[str, Block]]  # each block, after its place in the request


class Conversation:
    """Reads the messages in order. Those that name tools change the `toolbox`."""

    def __init__(
        self, system: Sequence[TextBlock], messages: Sequence[MessageParam], toolbox: Toolbox
    ) -> None:
        self.turns: list[DraftMessage] = []
        self.ignored: list[str] = []
        self.effort: Effort | None = None  # from a system message, for this turn
        self._toolbox = toolbox
        self._add_system([b.text for b in system if not _is_billing_note(b.text)])
        last_user = max((i for i, m in enumerate(messages) if m.role == "user"), default=-1)
        # Consecutive messages of the user, or of the assistant, are one turn.
        for role, group in groupby(enumerate(messages), key=lambda each: each[1].role):
            if role == "system":
                for index, message in group:
                    self._read_system(index, message, is_current=index > last_user)
            else:
                read = self._read_user if role == "user" else self._read_assistant
                read(located for each in group for located in _blocks(*each))
        self.ending = self._end(messages)

    def _end(self, messages: Sequence[MessageParam]) -> ChatEnding:
        """A last message from the assistant is a prefill, unless it is empty."""
        ending: ChatEnding = "reply"
        if messages[-1].role == "assistant":
            last = self.turns[-1]
            if last.tool_calls:
                refuse("messages", "ends with a `tool_use` block that has no `tool_result`")
            if any(last.parts):
                ending = "continue"
            else:
                self.turns.pop()
        if not self.turns:
            refuse("messages", "has no content")
        return ending

    def _add_system(self, texts: list[str]) -> None:
        if any(texts):
            self.turns.append(DraftMessage("system", ["\n\n".join(filter(None, texts))]))

    def _read_system(self, index: int, message: MessageParam, is_current: bool) -> None:
        texts = []
        for param, block in _blocks(index, message):
            match block:
                case TextBlock():
                    texts.append(block.text)
                case ToolChangeBlock(type="tool_removal"):
                    self._toolbox.remove(block.tool.name)
                case ToolChangeBlock() if block.tool.definition:
                    self._toolbox.add(block.tool.definition)
                case ToolChangeBlock():
                    self._toolbox.load(block.tool.name)
                case _:
                    _refuse_misplaced(param, "system")
        if is_current or message.clear_at == "never":
            self._add_system(texts)
        self.effort = message.output_config.effort or self.effort

    def _read_user(self, blocks: _Located) -> None:
        """Templates need the results straight after the calls, so anything else follows them."""
        parts: list[str | PartSource] = []
        has_results = False
        for param, block in blocks:
            match block:
                case ContentBlock():
                    parts += block.parts(param)
                case ToolResultBlock():
                    has_results = True
                    self._read_result(param, block)
                case _:
                    _refuse_misplaced(param, "user")
        if parts or not has_results:
            self.turns.append(DraftMessage("user", parts))

    def _read_result(self, param: str, result: ToolResultBlock) -> None:
        turn = DraftMessage("tool", result.parts(param), tool_call_id=result.tool_use_id)
        self.turns.append(turn)
        for block in result.content:
            if isinstance(block, ToolReferenceBlock):
                self._toolbox.load(block.tool_name)

    def _read_assistant(self, blocks: _Located) -> None:
        texts, thoughts, calls = [], [], []
        for param, block in blocks:
            match block:
                case TextBlock():
                    texts.append(block.text)
                case ThinkingBlock():
                    thoughts.append(block.reasoning)
                case RedactedThinkingBlock():
                    self.ignored = self.ignored or [param]
                case ToolUseBlock():
                    calls.append(block.call())
                case _:
                    _refuse_misplaced(param, "assistant")
        # An answer's text blocks are pieces of one text, which its calls or citations have cut.
        parts, reasoning = ["".join(texts)] if texts else [], "\n\n".join(filter(None, thoughts))
        self.turns.append(DraftMessage("assistant", parts, tool_calls=calls, reasoning=reasoning))


def _blocks(index: int, message: MessageParam) -> _Located:
    param = f"messages[{index}].content"
    if message.content is None and message.role != "system":
        refuse(param, "is required", code="missing_required_parameter")
    return ((f"{param}[{at}]", block) for at, block in enumerate(message.content or ()))


def _is_billing_note(text: str) -> bool:
    return text.startswith(_BILLING_NOTE) and "\n" not in text


def _refuse_misplaced(param: str, role: str) -> NoReturn:
    refuse(f"{param}.type", f"is not allowed in a message whose role is {role!r}")
