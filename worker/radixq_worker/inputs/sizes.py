"""What a prompt would cost to render and tokenise, found out before that cost is paid.

A size is in characters. Some characters count as a whole token, since each may become a long mark:
those that may begin a control token, and in JSON those that come before a value.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from radixq_shared.errors import refuse
from radixq_shared.jobs import ChatPrompt, Message
from radixq_worker.inputs.overflow import overflow
from radixq_worker.text.pieces import TooManyTokens

if TYPE_CHECKING:  # it imports torch, which nothing else here needs
    from radixq_worker.inputs.prompts import EncodedPrompt

TOKEN_SIZE = 32  # real text has about 4 characters for each token
# A small context gets the limits of this one, which leaves room for what a template drops.
MIN_TOKENS = 128 << 10
MAX_JOB_TOKENS = 2 << 20  # over several prompts


@dataclass(frozen=True)
class SizeLimits:
    context: int
    max_size: int
    # Clients shorten a prompt by the count in its refusal, so counting goes on past the context.
    max_counted: float

    @classmethod
    def for_jobs(cls, context: int) -> Self:
        return cls(context, TOKEN_SIZE * max(context, MIN_TOKENS), max(2 * context, MIN_TOKENS))

    @classmethod
    def for_counting(cls, context: int) -> Self:
        return cls(context, 2 * cls.for_jobs(context).max_size, math.inf)

    def check(self, size: int) -> None:
        if size > self.max_size:
            detail = f"Its size is {size} characters, and each {TOKEN_SIZE} count as a token."
            tokens = math.ceil(size / TOKEN_SIZE)
            raise overflow(tokens, self.context, "prompts", is_exact=False, detail=detail)

    def metered(
        self, tokenise: Callable[[str, bool, float], list[int]]
    ) -> Callable[[str, bool], list[int]]:
        """Wraps `tokenise` for the texts of one prompt, to give up once they are hopeless."""
        count = 0

        def within_limit(text: str, adds_special_tokens: bool) -> list[int]:
            nonlocal count
            try:
                ids = tokenise(text, adds_special_tokens, self.max_counted - count)
            except TooManyTokens as stop:
                raise overflow(
                    count + stop.count, self.context, "prompts", is_exact=False
                ) from stop
            count += len(ids)
            return ids

        return within_limit


def within_job_limit(prompts: Iterable["EncodedPrompt"]) -> list["EncodedPrompt"]:
    """Takes a job's prompts as they are encoded, and stops at the first that is too many."""
    taken: list[EncodedPrompt] = []
    tokens = 0
    for prompt in prompts:
        tokens += len(prompt.token_ids)
        if taken and tokens > MAX_JOB_TOKENS:
            problem = f"has over {MAX_JOB_TOKENS} tokens in all. Send it in several requests"
            refuse("prompts", problem, "limit_exceeded")
        taken.append(prompt)
    return taken


def chat_size(prompt: ChatPrompt) -> int:
    return settings_size(prompt) + sum(map(message_size, prompt.messages))


def settings_size(prompt: ChatPrompt) -> int:
    """Of all but the messages."""
    tools = prompt.tools.tools if prompt.tools else []
    definitions = sum(text_size(tool.description) + _json_size(tool.parameters) for tool in tools)
    return definitions + _json_size(prompt.template_variables)


def message_size(message: Message) -> int:
    texts = [*message.parts, message.reasoning, message.name, message.tool_call_id]
    calls = sum(text_size(c.id + c.name) + _json_size(c.arguments) for c in message.tool_calls)
    return calls + sum(text_size(text) for text in texts if text and isinstance(text, str))


def text_size(text: str) -> int:
    return _size(text, "<[")


def _json_size(text: str) -> int:
    return _size(text, "<[{,:")


def _size(text: str, costly: str) -> int:
    return len(text) + (TOKEN_SIZE - 1) * sum(map(text.count, costly))
