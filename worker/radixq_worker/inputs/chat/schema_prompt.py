"""Shows the model a schema's descriptions, which a grammar cannot convey."""

import json

from msgspec.structs import replace

from radixq_shared.jobs import ChatPrompt, Constraint, JsonSchema, Message
from radixq_worker.inputs.chat.conversation import paragraphs
from radixq_worker.text.schemas.reading import parse_schema, subschemas

_INSTRUCTION = "Give your answer as JSON that follows this schema:\n"


def with_schema(prompt: ChatPrompt, constraint: Constraint | None) -> ChatPrompt:
    """Append a schema that has descriptions to the last user turn, so the prefix stays cached."""
    if not isinstance(constraint, JsonSchema):
        return prompt
    schema = parse_schema(constraint.schema, constraint.param)
    if not any(each.get("description") for each in subschemas(schema)):
        return prompt
    messages = list(prompt.messages)
    if not any(message.role == "user" for message in messages):
        messages.append(Message("user", []))
    last = max(index for index, message in enumerate(messages) if message.role == "user")
    instruction = _INSTRUCTION + json.dumps(schema, ensure_ascii=False)
    messages[last] = replace(messages[last], parts=paragraphs(messages[last].parts, [instruction]))
    return replace(prompt, messages=messages)
