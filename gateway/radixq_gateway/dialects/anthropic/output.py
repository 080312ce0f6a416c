"""A job's answer as a message."""

from typing import TypedDict, cast

from pydantic_core import from_json

from radixq_gateway.dialects.anthropic.signatures import signature
from radixq_gateway.translation.draft import Json
from radixq_gateway.translation.endpoint import JobInfo
from radixq_shared.deltas import CallDelta, in_order, placed_calls
from radixq_shared.jobs import Choice, Outcome, Usage


class Options(TypedDict):
    """What a message needs from its request. It is stored with the job."""

    max_tokens: int
    omits_thinking: bool
    eager_tools: list[str]


def options_of(job: JobInfo) -> Options:
    return cast(Options, job.options)


def message(job: JobInfo, outcome: Outcome) -> Json:
    [choice] = outcome.choices
    whole = {"content": _content(job, choice), "usage": final_usage(outcome)}
    return empty_message(job, outcome.usage) | stop(job, choice) | whole


def empty_message(job: JobInfo, counts: Usage) -> Json:
    return {
        "id": job.id,
        "type": "message",
        "role": "assistant",
        "model": job.model,
        "content": [],
        "stop_reason": None,
        "stop_sequence": None,
        "usage": _usage(counts),
    }


def stop(job: JobInfo, choice: Choice) -> Json:
    if choice.stop_string is not None:
        reason = "stop_sequence"
    elif choice.finish_reason == "stop":
        reason = "tool_use" if choice.tool_calls else "end_turn"
    elif len(choice.token_ids) < options_of(job)["max_tokens"]:
        reason = "model_context_window_exceeded"
    else:
        reason = "max_tokens"
    return {"stop_reason": reason, "stop_sequence": choice.stop_string}


def final_usage(outcome: Outcome) -> Json:
    thinking_tokens = outcome.choices[0].reasoning_tokens
    return _usage(outcome.usage) | {"output_tokens_details": {"thinking_tokens": thinking_tokens}}


def _usage(counts: Usage) -> Json:
    """The three kinds of input add up to the prompt. Writing to the cache costs nothing extra."""
    return {
        "input_tokens": counts.prompt_tokens - counts.cached_tokens,
        "cache_creation_input_tokens": 0,
        "cache_read_input_tokens": counts.cached_tokens,
        "output_tokens": counts.completion_tokens,
    }


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def tool_use_block(call: CallDelta, input: Json) -> Json:
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": input}


def is_cut_short(choice: Choice) -> bool:
    return choice.finish_reason != "stop" or choice.stop_string is not None


def tool_input(arguments: str, is_partial: bool) -> Json:
    """A block's input must be an object, whatever the model wrote."""
    try:
        parsed = from_json(arguments.strip() or "{}", allow_inf_nan=False, allow_partial=is_partial)
    except ValueError:
        parsed = None
    return parsed if isinstance(parsed, dict) else {"INVALID_JSON": arguments}


def _content(job: JobInfo, choice: Choice) -> list[Json]:
    blocks: list[Json] = []
    if reasoning := choice.reasoning:
        shown, omitted = ("", reasoning) if options_of(job)["omits_thinking"] else (reasoning, "")
        blocks.append({"type": "thinking", "thinking": shown, "signature": signature(omitted)})
    pieces = list(in_order(choice.text, 0, placed_calls(choice)))
    for piece in pieces:
        if isinstance(piece, str):
            blocks.append(text_block(piece))
        else:
            is_partial = piece is pieces[-1] and is_cut_short(choice)
            blocks.append(tool_use_block(piece, tool_input(piece.arguments, is_partial)))
    return [text_block("")] if choice.token_ids and not blocks else blocks
