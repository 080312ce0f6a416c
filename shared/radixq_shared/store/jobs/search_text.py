"""Prompts and answers as plain text, for people to search. The stored JSON is authoritative."""

from collections.abc import Iterable, Iterator

from radixq_shared.jobs import ChatPrompt, JobRequest, Message, Outcome, TextPrompt, ToolCall


def of_request(request: JobRequest) -> str:
    """A prompt of token ids is left out, because the store has no tokenizer."""
    return _joined(
        prompt.text if isinstance(prompt, TextPrompt) else "\n".join(map(_line, prompt.messages))
        for prompt in request.prompts
        if isinstance(prompt, TextPrompt | ChatPrompt)
    )


def of_outcome(outcome: Outcome) -> str:
    return _joined(
        "\n".join(filter(None, [choice.text, choice.label, *_calls(choice.tool_calls)]))
        for choice in outcome.choices
    )


def _line(message: Message) -> str:
    parts = [part if isinstance(part, str) else "[image]" for part in message.parts]
    return " ".join([f"{message.role}:", *parts, *_calls(message.tool_calls)])


def _calls(calls: Iterable[ToolCall]) -> Iterator[str]:
    return (f"{call.name}({call.arguments})" for call in calls)


def _joined(texts: Iterable[str]) -> str:
    # PostgreSQL refuses a NUL, and SQLite's LIKE stops at one.
    return "\n\n".join(filter(None, texts)).replace("\0", "\ufffd")
