"""A reply with thinking, text and calls, as the `openai` SDK puts its stream together."""

import httpx2
import openai
import pytest
from msgspec.structs import replace
from openai.types.responses import ResponseStreamEvent
from pydantic import TypeAdapter

from radixq_gateway.dialects.openai.chat import CHAT
from radixq_gateway.dialects.openai.responses.request import RESPONSES, ResponsesRequest
from radixq_gateway.translation.endpoint import JobInfo
from radixq_shared.deltas import CallDelta, Delta, Transcript
from radixq_shared.jobs import Candidate, Choice, Outcome, Status, TokenLogprobs, ToolCall

CALLS = [ToolCall("call_1", "f", '{"a": 1}'), ToolCall("call_2", "g", "{}")]
TEXT = "Wait. And done."
LOGPROBS = [
    TokenLogprobs(Candidate(b"%d" % number, -1.0), [], offset)
    for number, offset in enumerate([0, 0, 2, 5, 5, 9, 12, 15])
]
CHOICE = Choice(TEXT, [*range(8)], LOGPROBS, "stop", "Hm, so", CALLS, call_offsets=[5, 9])
OUTCOME = Outcome(Status.COMPLETED, [CHOICE])
DELTAS = [
    Delta(0, 0, [0], "", reasoning="Hm,"),
    Delta(0, 1, [1], "Wa", reasoning=" so"),
    Delta(0, 2, [2], "it."),
    Delta(0, 3, [3], "", calls=[CallDelta(0, '{"a"', "call_1", "f", 5)]),
    Delta(0, 4, [4], " And", calls=[CallDelta(0, ": 1}"), CallDelta(1, "{", "call_2", "g", 9)]),
    Delta(0, 5, [5], " do", calls=[CallDelta(1, "}")]),
    Delta(0, 6, [6], "ne."),
]
DELTAS = [replace(delta, logprobs=[LOGPROBS[delta.offset]]) for delta in DELTAS]
each_cut = pytest.mark.parametrize("heard", range(len(DELTAS) + 1))


def client_of(endpoint, job, heard):
    """It gets the deltas that were heard, and the rest from the outcome."""
    transcript, stream = Transcript(), endpoint.stream(job)
    assert all(map(transcript.extend, DELTAS[:heard]))
    deltas = [*DELTAS[:heard], *transcript.remainder(OUTCOME)]
    events = [*stream.start(), *(event for d in deltas for event in stream.advance(d))]
    return client_that_gets([*events, *stream.finish(OUTCOME)])


def client_that_gets(events):
    body = b"".join(events)
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, content=body))
    return openai.OpenAI(api_key="none", http_client=httpx2.Client(transport=transport))


@each_cut
def test_chat(heard):
    job = JobInfo("chatcmpl-1", 0, "m")
    with client_of(CHAT, job, heard).chat.completions.stream(model="m", messages=[]) as stream:
        [streamed] = stream.get_final_completion().to_dict()["choices"]
    [whole] = CHAT.body(job, OUTCOME)["choices"]
    for choice in (streamed, whole):
        message = choice["message"]
        assert (message["reasoning_content"], message["content"]) == ("Hm, so", TEXT)
        calls = [(call["id"], call["function"]) for call in message["tool_calls"]]
        assert [ToolCall(id, f["name"], f["arguments"]) for id, f in calls] == CALLS
        assert choice["finish_reason"] == "tool_calls"


def test_choices_that_start_out_of_order():
    stream = CHAT.stream(JobInfo("chatcmpl-1", 0, "m"))
    deltas = [Delta(index, 0, [0], str(index), finish_reason="stop") for index in (2, 0, 1)]
    client = client_that_gets(event for delta in deltas for event in stream.advance(delta))
    with client.chat.completions.stream(model="m", messages=[]) as events:
        assert [c.message.content for c in events.get_final_completion().choices] == ["0", "1", "2"]


@each_cut
def test_responses(heard):
    options = ResponsesRequest(model="m", input="Hi").draft().options
    job = JobInfo("resp_1", 0, "m", options=options)
    client, output = (
        client_of(RESPONSES, job, heard),
        RESPONSES.body(job, OUTCOME)["output"],
    )
    assert [item["type"] for item in output] == [
        "reasoning",
        *["message", "function_call"] * 2,
        "message",
    ]
    with client.responses.stream(model="m", input="Hi") as stream:
        assert stream.get_final_response().output_text == TEXT

    events = [each.to_dict() for each in client.responses.create(model="m", stream=True)]
    TypeAdapter(list[ResponseStreamEvent]).validate_python(events)
    assert [e["item"] for e in events if e["type"] == "response.output_item.done"] == output
    texts = [
        "".join(e.get("delta", "") for e in events if e.get("item_id") == item["id"])
        for item in output
    ]
    assert texts == ["Hm, so", "Wait.", '{"a": 1}', " And", "{}", " done."]
    parts = [item["content"][0] for item in output if item["type"] == "message"]
    tokens = ["".join(entry["token"] for entry in part["logprobs"]) for part in parts]
    assert tokens == ["012", "34", "567"]


def test_a_responses_output_is_one_turn_when_it_is_sent_back():
    output = RESPONSES.body(JobInfo("resp_1", 0, "m"), OUTCOME)["output"]
    draft = ResponsesRequest(model="m", input=output).draft()
    [message] = draft.prompts[0].messages
    assert (message.reasoning, "".join(message.parts), message.tool_calls) == (
        "Hm, so",
        TEXT,
        CALLS,
    )


def test_a_result_that_does_not_place_its_calls_has_them_after_its_text():
    outcome = Outcome(Status.COMPLETED, [Choice("Wait.", [0], None, "stop", "", CALLS)])
    output = RESPONSES.body(JobInfo("resp_1", 0, "m"), outcome)["output"]
    assert [item["id"] for item in output] == ["msg_1", "fc_1_1", "fc_2_1"]
