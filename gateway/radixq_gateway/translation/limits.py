"""The limits on a request's size, checked on its draft so that they hold in every dialect."""

from collections.abc import Sequence

from radixq_gateway.translation.draft import ChatDraft, Draft
from radixq_shared.errors import RequestError, refuse
from radixq_shared.jobs import Choices, Constraint, JsonSchema, Regex, Task
from radixq_shared.settings import RequestLimits
from radixq_shared.truncation import AnyMessage

MAX_SEQUENCES = 1024


def enforce(limits: RequestLimits, name: str, amount: int, param: str | None = None) -> None:
    """Refuse an amount that is past the limit of that name."""
    if amount > (limit := getattr(limits, name)):
        subject, flag = f"`{param}`" if param else "The body", name.replace("_", "-")
        message = f"{subject} is past a limit: {amount} is more than --{flag}, which is {limit}."
        raise RequestError(message, code="limit_exceeded", param=param)


def list_length(value: object) -> int:
    """For `check_lengths`, which sees values that have not been validated."""
    return len(value) if isinstance(value, list) else 0


def check_limits(draft: Draft, num_instructions: int, limits: RequestLimits) -> None:
    """The limits on images are not here, because they apply while the images are fetched."""
    enforce(limits, "max_choices", draft.sampling.n, "n")
    enforce(limits, "max_stop_strings", len(draft.sampling.stop), "stop")
    if draft.task == Task.GENERATE and len(draft.prompts) * draft.sampling.n > MAX_SEQUENCES:
        refuse("num_choices", f"asks for more than {MAX_SEQUENCES} choices over all prompts")
    if draft.constraint:
        _check_constraint(draft.constraint, len(draft.prompts), limits)
    for prompt in draft.prompts:
        if isinstance(prompt, ChatDraft):
            _check_conversation(prompt, num_instructions, limits)


def count_parts(messages: Sequence[AnyMessage]) -> int:
    """With tool calls. A message of one part is covered by the limit on messages."""
    parts = sum(len(message.parts) for message in messages if len(message.parts) > 1)
    return parts + sum(len(message.tool_calls) for message in messages)


def _check_conversation(chat: ChatDraft, num_instructions: int, limits: RequestLimits) -> None:
    enforce(limits, "max_messages", len(chat.messages) - num_instructions, "prompts")
    enforce(limits, "max_content_parts", count_parts(chat.messages), "prompts")
    if chat.tools:
        size = sum(_size(tool.description + tool.parameters) for tool in chat.tools.tools)
        enforce(limits, "max_schema_bytes", size, "tools")
        grammars = (tool.grammar.definition for tool in chat.tools.tools if tool.grammar)
        enforce(limits, "max_regex_bytes", sum(map(_size, grammars)), "tools")


def _check_constraint(constraint: Constraint, num_prompts: int, limits: RequestLimits) -> None:
    match constraint:
        case JsonSchema():
            limit, size = "max_schema_bytes", _size(constraint.schema)
        case Choices():
            limit, size = "max_regex_bytes", _size("|".join(constraint.options))
        case Regex():
            limit, size = "max_regex_bytes", _size(constraint.pattern)
    enforce(limits, limit, size, constraint.param)
    enforce(limits, "max_body_bytes", size * num_prompts, constraint.param)  # each gets a copy


def _size(text: str) -> int:
    return len(text.encode())
