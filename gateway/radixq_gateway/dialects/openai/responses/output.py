"""A response object."""

from radixq_gateway.dialects.openai.responses.items import STYLE
from radixq_gateway.dialects.openai.responses.output_items import output_items
from radixq_gateway.translation.draft import Json
from radixq_gateway.translation.endpoint import JobInfo
from radixq_shared.jobs import Failure, Outcome, Status, Usage


def pending_response(job: JobInfo, status: Status) -> Json:
    """A response whose job has not ended."""
    return {
        "id": job.id,
        "object": "response",
        "created_at": job.created,
        "model": job.model,
        "status": "queued" if status == Status.QUEUED else "in_progress",
        "output": [],
        "usage": None,
        "error": None,
        "incomplete_details": None,
        "metadata": job.metadata,
        "conversation": None,
        "max_tool_calls": None,
        "reasoning": {"effort": None, "summary": None},
        "text": {"format": {"type": "text"}},
        "tool_choice": "auto",
        "tools": [],
        "truncation": "disabled",
        **{name: value for name, value in job.options.items() if name != STYLE},
    }


def response(job: JobInfo, outcome: Outcome) -> Json:
    status = _status(outcome)
    failure = outcome.error if status == "failed" else None
    return pending_response(job, Status.RUNNING) | {
        "status": status,
        "output": output_items(job.id, job.options, outcome),
        "usage": token_usage(outcome.usage, sum(c.reasoning_tokens for c in outcome.choices)),
        "error": failure and _error(failure),
        "incomplete_details": {"reason": "max_output_tokens"} if status == "incomplete" else None,
    }


def webhook_event(options: Json, outcome: Outcome) -> str | None:
    return f"response.{_status(outcome)}" if options.get("background") else None


def _status(outcome: Outcome) -> str:
    if outcome.error:
        return "cancelled" if outcome.status == Status.CANCELLED else "failed"
    return "incomplete" if outcome.choices[0].finish_reason == "length" else "completed"


def token_usage(usage: Usage, reasoning_tokens: int = 0) -> Json:
    return {
        "input_tokens": usage.prompt_tokens,
        "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": 0},
        "output_tokens": usage.completion_tokens,
        "output_tokens_details": {"reasoning_tokens": reasoning_tokens},
        "total_tokens": usage.prompt_tokens + usage.completion_tokens,
    }


def _error(failure: Failure) -> Json:
    """OpenAI has few codes for this field. The job has the exact one."""
    code = "server_error" if failure.status >= 500 else "invalid_prompt"
    return {"code": code, "message": failure.message}
