"""What clients send back of earlier turns, and what a response format says, reaches the job."""

import json

import pytest

from radixq_gateway.dialects.openai.chat import ChatRequest
from radixq_gateway.dialects.openai.responses.request import ResponsesRequest
from radixq_gateway.jobs.resolver import expand
from radixq_gateway.translation.parsing import validate
from radixq_shared.errors import RequestError
from radixq_shared.settings import RequestLimits


def job_of(kind, **body):
    return expand(validate(kind, {"model": "m", **body}, RequestLimits()).request.draft(), {})


def past_turn(**fields):
    [message] = job_of(ChatRequest, messages=[{"role": "assistant", **fields}]).prompts[0].messages
    return message


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
def test_reasoning_has_two_spellings(field):
    assert past_turn(content="Noon.", **{field: "Look it up."}).reasoning == "Look it up."


def test_a_summary_stands_in_for_reasoning_that_is_not_sent():
    item = {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Look it up."}]}
    [message] = job_of(ResponsesRequest, input=[item]).prompts[0].messages
    assert message.reasoning == "Look it up."


def test_a_past_refusal_is_the_turns_text():
    assert past_turn(content=None, refusal="I won't.").parts == ["I won't."]


@pytest.mark.parametrize(("sent", "meant"), [({"zone": "UTC"}, {"zone": "UTC"}), (None, {})])
def test_past_arguments_may_be_an_object_or_null(sent, meant):
    function = {"name": "now", "arguments": sent}
    item = {"type": "function_call", "call_id": "1", **function}
    [from_responses] = job_of(ResponsesRequest, input=[item]).prompts[0].messages
    for message in (past_turn(tool_calls=[{"id": "1", "function": function}]), from_responses):
        assert json.loads(message.tool_calls[0].arguments) == meant


@pytest.mark.parametrize(("field", "value"), [("images", ["aGk="]), ("audio", {"id": "a"})])
def test_a_field_that_would_change_the_answer_is_refused(field, value):
    assert past_turn(content="Hi", **{field: type(value)()}).parts == ["Hi"]
    with pytest.raises(RequestError, match=rf"messages\[0\].{field}"):
        past_turn(content="Hi", **{field: value})


def test_chats_calls_in_a_responses_message_are_refused():
    message = {"role": "assistant", "content": "", "tool_calls": [{"id": "1"}]}
    with pytest.raises(RequestError, match="`function_call` item"):
        job_of(ResponsesRequest, input=[message])


def test_a_formats_description_joins_its_schemas():
    named = {"name": "n", "description": "A receipt.", "schema": {"description": "In euros."}}
    chat = {"type": "json_schema", "json_schema": named}
    for job in (
        job_of(ChatRequest, messages=[{"role": "user", "content": "Hi"}], response_format=chat),
        job_of(ResponsesRequest, input="Hi", text={"format": {"type": "json_schema", **named}}),
    ):
        assert json.loads(job.constraint.schema) == {"description": "A receipt.\n\nIn euros."}
