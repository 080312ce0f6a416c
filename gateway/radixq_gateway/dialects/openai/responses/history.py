"""The conversation of a response."""

from msgspec.structs import replace

from radixq_gateway.translation.draft import Json
from radixq_shared.jobs import ChatPrompt, JobRequest, Message, Outcome


def conversation(request: JobRequest, options: Json) -> list[Message]:
    """A response's messages without its instructions, which hold for that response alone."""
    [prompt] = request.prompts
    assert isinstance(prompt, ChatPrompt)
    return prompt.messages[bool(options["instructions"]) :]


def continued(
    request: JobRequest, options: Json, earlier: list[Message], answer: Outcome
) -> JobRequest:
    """The request with an earlier conversation and its answer after the instructions."""
    [prompt], own = request.prompts, conversation(request, options)
    assert isinstance(prompt, ChatPrompt)
    instructions = prompt.messages[: len(prompt.messages) - len(own)]
    replies = [
        Message("assistant", [c.text], tool_calls=c.tool_calls, reasoning=c.reasoning)
        for c in answer.choices
    ]
    messages = [*instructions, *earlier, *replies, *own]
    return replace(request, prompts=[replace(prompt, messages=messages)])
