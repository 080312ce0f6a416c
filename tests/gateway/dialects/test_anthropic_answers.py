"""A message with thinking, text and calls, as the `anthropic` SDK puts its stream together."""

import anthropic
import httpx2
import pytest
from anthropic.types import RawMessageStreamEvent
from msgspec.structs import replace
from pydantic import TypeAdapter

from radixq_gateway.dialects.anthropic.messages import MESSAGES, MessagesRequest
from radixq_gateway.translation.endpoint import JobInfo
from radixq_shared.deltas import CallDelta, Delta, Transcript
from radixq_shared.jobs import INTERRUPTED, Choice, Outcome, Status, ToolCall, Usage
from tests.support.sse import parse_events

HELLO = {"role": "user", "content": "Hello"}
CALLS = [ToolCall("call_1", "eager", '{"a": 1}'), ToolCall("call_2", "g", '{"b": 2}')]
CHOICE = Choice("Wait. And done.", [*range(8)], None, "stop", "Hm, so", CALLS, call_offsets=[5, 9])
OUTCOME = Outcome(Status.COMPLETED, [CHOICE], Usage(10, 4, 8))
DELTAS = [
    Delta(0, 0, [0], "", reasoning="Hm,", usage=Usage(10, 4)),
    Delta(0, 1, [1], "Wa", reasoning=" so"),
    Delta(0, 2, [2], "it."),
    Delta(0, 3, [3], "", calls=[CallDelta(0, '{"a"', "call_1", "eager", 5)]),
    Delta(0, 4, [4], " And", calls=[CallDelta(0, ": 1}"), CallDelta(1, "{", "call_2", "g", 9)]),
    Delta(0, 5, [5], " do", calls=[CallDelta(1, '"b": 2}')]),
    Delta(0, 6, [6], "ne."),
]


def drafted(*messages, display="summarized"):
    return MessagesRequest(
        model="m",
        max_tokens=8,
        messages=[HELLO, *messages],
        thinking={"type": "adaptive", "display": display},
        tools=[{"name": "eager", "eager_input_streaming": True}, {"name": "g"}],
    ).draft()


def job(**fields):
    return JobInfo("msg_1", 0, "m", options=drafted(**fields).options)


def events_of(job, heard, outcome):
    """From the deltas that were heard, and the rest from the outcome."""
    transcript, stream = Transcript(), MESSAGES.stream(job)
    assert all(map(transcript.extend, heard))
    deltas = [*heard, *transcript.remainder(outcome)]
    events = [*stream.start(), *(event for delta in deltas for event in stream.advance(delta))]
    return b"".join([*events, *stream.finish(outcome)])


def final_message(events):
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, content=events))
    client = anthropic.Anthropic(api_key="none", http_client=httpx2.Client(transport=transport))
    with client.messages.stream(model="m", messages=[], max_tokens=8) as stream:
        return stream.get_final_message().to_dict()


@pytest.mark.parametrize("display", ["summarized", "omitted"])
@pytest.mark.parametrize("heard", range(len(DELTAS) + 1))
def test_the_stream_adds_up_to_the_message(heard, display):
    info = job(display=display)
    whole, events = MESSAGES.body(info, OUTCOME), events_of(info, DELTAS[:heard], OUTCOME)
    assert final_message(events).items() >= whole.items()
    kinds = [block["type"] for block in whole["content"]]
    assert kinds == ["thinking", *["text", "tool_use"] * 2, "text"]
    assert (b"Hm," in events) == (display == "summarized")

    data = [event.data for event in parse_events(events)]
    start, *blocks, _, _ = TypeAdapter(list[RawMessageStreamEvent]).validate_python(data)
    assert (start.message.usage.input_tokens, start.message.usage.cache_read_input_tokens) == (6, 4)
    bounds = [(each.type, each.index) for each in blocks if each.type != "content_block_delta"]
    assert bounds == [(f"content_block_{end}", i) for i in range(6) for end in ("start", "stop")]
    assert [each.index for each in blocks] == sorted(each.index for each in blocks)


@pytest.mark.parametrize("display", ["summarized", "omitted"])
def test_a_message_that_is_sent_back_is_what_the_model_wrote(display):
    answer = MESSAGES.body(job(display=display), OUTCOME)
    _, past, _ = drafted(answer, HELLO).prompts[0].messages
    assert (past.reasoning, past.parts) == (CHOICE.reasoning, [CHOICE.text])
    assert [call.arguments for call in past.tool_calls] == ['{"a":1}', '{"b":2}']


def test_only_eager_input_is_streamed_in_pieces():
    deltas = [
        event.data.get("delta", {}) for event in parse_events(events_of(job(), DELTAS, OUTCOME))
    ]
    pieces = [each["partial_json"] for each in deltas if "partial_json" in each]
    assert pieces == ['{"a"', ": 1}", '{"b":2}']


@pytest.mark.parametrize(
    ("arguments", "finish_reason", "expected", "stop_reason"),
    [
        ("", "stop", {}, "tool_use"),
        ('{"a": 1, "b": "cut', "length", {"a": 1}, "max_tokens"),
        ('{"a": 1, "b": "cut', "stop", {"INVALID_JSON": '{"a": 1, "b": "cut'}, "tool_use"),
        ("{a: NaN}", "stop", {"INVALID_JSON": "{a: NaN}"}, "tool_use"),
        ("[1]", "stop", {"INVALID_JSON": "[1]"}, "tool_use"),
    ],
)
def test_input_is_an_object_whatever_was_written(arguments, finish_reason, expected, stop_reason):
    choice = Choice("", [*range(8)], None, finish_reason, "", [ToolCall("c", "g", arguments)])
    outcome = replace(OUTCOME, choices=[choice])
    for message in (MESSAGES.body(job(), outcome), final_message(events_of(job(), [], outcome))):
        assert (message["content"][0]["input"], message["stop_reason"]) == (expected, stop_reason)


def test_an_answer_without_text_has_an_empty_block():
    outcome = replace(OUTCOME, choices=[Choice("", [0], None, "stop")])
    for message in (MESSAGES.body(job(), outcome), final_message(events_of(job(), [], outcome))):
        assert message["content"] == [{"type": "text", "text": ""}]


@pytest.mark.parametrize("heard", [0, 3])
def test_the_sdk_raises_for_a_stream_that_fails(heard):
    events = events_of(job(), DELTAS[:heard], Outcome(Status.FAILED, error=INTERRUPTED))
    with pytest.raises(anthropic.APIStatusError, match=r"The worker was lost.*api_error"):
        final_message(events)
