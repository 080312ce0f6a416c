"""How many tokens of a prompt are kept."""

from dataclasses import dataclass
from typing import Literal

from radixq_shared.jobs import JobRequest, Task

# The share of the context that dropping messages frees for an answer with no `max_tokens`.
ANSWER_SHARE = 1 / 8


@dataclass(frozen=True)
class PromptLimit:
    tokens: int
    drop: Literal["first_tokens", "last_tokens", "messages"]

    @property
    def keeps_end(self) -> bool:
        return self.drop != "last_tokens"


def prompt_limit(job: JobRequest, context: int) -> PromptLimit | None:
    """`None` if the job's prompts stay whole. That includes a limit beyond the context, since a
    prompt that reaches it is refused either way."""
    if (asked := job.truncation) is None:
        return None
    if asked.max_tokens is not None:
        return PromptLimit(asked.max_tokens, asked.drop) if asked.max_tokens <= context else None
    return PromptLimit(max(context - _answer_tokens(job, context, asked.drop), 1), asked.drop)


def _answer_tokens(job: JobRequest, context: int, drop: str) -> int:
    if job.task != Task.GENERATE:
        return 0
    tokens = job.sampling.max_tokens
    if tokens is None:
        tokens = max(int(context * ANSWER_SHARE), 1) if drop == "messages" else 1
    elif drop == "messages" or tokens >= context:  # agents ask for far more than they expect
        tokens = min(tokens, context // 2)
    return max(tokens, job.sampling.min_tokens)
