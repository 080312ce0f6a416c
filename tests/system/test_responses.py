import re
from itertools import islice

import openai
import pytest
from openai.types.responses import Response, ResponseItem, ResponseStreamEvent
from pydantic import TypeAdapter

from tests.support.chats import Chat, data_url, picture
from tests.support.servers import eventually

RED = picture("red_circle")
QUESTION = [
    {
        "role": "user",
        "content": [
            {"type": "input_image", "image_url": data_url(RED), "detail": "low"},
            {"type": "input_text", "text": "What?"},
        ],
    }
]


def respond(server, input="Hello", max_output_tokens=12, **options):
    options = {
        "model": server.model,
        "temperature": 0,
        "extra_body": {"ignore_eos": True},
    } | options
    return server.client.responses.create(
        input=input, max_output_tokens=max_output_tokens, **options
    )


def checked(events):
    """The SDK builds its objects without validating them."""
    adapter = TypeAdapter(ResponseStreamEvent)
    return [adapter.validate_python(event.to_dict()) for event in events]


def text_of(events):
    return "".join(e.delta for e in events if e.type == "response.output_text.delta")


def system(text):
    return [{"role": "system", "content": text}]


def test_it_answers_as_chat_does(server):
    response = respond(server, QUESTION, instructions="Be brief.", metadata={"a": "b"})
    chat = server.chat(system("Be brief.") + Chat([[RED, "What?"]]).for_openai())
    Response.model_validate(response.to_dict())
    assert response.output_text == chat.choices[0].message.content
    assert (response.usage.input_tokens, response.usage.output_tokens) == (
        chat.usage.prompt_tokens,
        12,
    )
    assert (response.status, response.incomplete_details.reason) == (
        "incomplete",
        "max_output_tokens",
    )
    assert (response.instructions, response.metadata) == ("Be brief.", {"a": "b"})
    assert server.elsewhere.client.responses.retrieve(response.id) == response


def test_a_conversation_keeps_its_images_but_not_its_instructions(server):
    first = respond(server, QUESTION, instructions="Old.")
    second = respond(server.elsewhere, "More", previous_response_id=first.id, instructions="New.")
    chat = Chat([[RED, "What?"], [first.output_text], ["More"]]).for_openai()
    expected = server.chat(system("New.") + chat)
    assert second.output_text == expected.choices[0].message.content
    assert second.usage.input_tokens == expected.usage.prompt_tokens
    by_hand = [*QUESTION, *first.output, {"role": "user", "content": "More"}]
    assert respond(server, by_hand, instructions="New.").output_text == second.output_text

    server.client.responses.delete(first.id)
    with pytest.raises(openai.NotFoundError):
        respond(server, previous_response_id=first.id)
    items = list(server.client.responses.input_items.list(second.id, limit=2))
    assert [TypeAdapter(ResponseItem).validate_python(i.to_dict()).role for i in items] == [
        "user",
        "assistant",
        "user",
    ]
    assert (items[0].content[0].text, items[2].content[0].image_url) == ("More", data_url(RED))


def test_streaming(server, token_of):
    events = checked(respond(server, stream=True, top_logprobs=2))
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert list(dict.fromkeys(event.type.removeprefix("response.") for event in events)) == [
        "created",
        "in_progress",
        "output_item.added",
        "content_part.added",
        "output_text.delta",
        "output_text.done",
        "content_part.done",
        "output_item.done",
        "incomplete",
    ]
    whole = events[-1].response
    assert text_of(events) == whole.output_text == respond(server).output_text
    assert [len(entry.top_logprobs) for entry in whole.output[0].content[0].logprobs] == [2] * 12

    stops = {"logit_bias": {token_of(ord("a")): 100}, "stop": "aa", "min_tokens": 3}
    with server.client.responses.stream(model=server.model, input="Hi", extra_body=stops) as stream:
        final = stream.get_final_response()
    assert (final.status, final.output_text) == ("completed", "aaa")


def test_a_background_response_is_polled(server):
    queued = respond(server, background=True)
    assert (queued.status, queued.output, queued.background) == ("queued", [], True)
    retrieve = server.elsewhere.client.responses.retrieve
    done = eventually(lambda: (now := retrieve(queued.id)).usage and now)
    assert done.output_text == respond(server).output_text
    with pytest.raises(openai.BadRequestError, match="created with"):
        retrieve(queued.id, stream=True)


def test_a_background_stream_resumes_on_any_gateway(server):
    with respond(server, max_output_tokens=1500, background=True, stream=True) as stream:
        start = list(islice(stream, 8))
    id, retrieve = start[0].response.id, server.elsewhere.client.responses.retrieve
    assert retrieve(id).status == "in_progress"
    events = checked([*start, *retrieve(id, stream=True, starting_after=7)])
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert text_of(events) == retrieve(id).output_text
    assert events[-1].response.usage.output_tokens == 1500
    assert checked(retrieve(id, stream=True)) == events
    with server.client.responses.stream(response_id=id, starting_after=100) as helper:
        assert [event.sequence_number for event in helper] == list(range(101, len(events)))


def test_cancelling_and_deleting(server):
    responses = server.elsewhere.client.responses
    stream = respond(server, max_output_tokens=2000, background=True, stream=True)
    id = next(islice(stream, 5)).response.id
    next(event for event in stream if event.type == "response.output_text.delta")
    cancelled = responses.cancel(id)
    assert (cancelled.status, responses.cancel(id)) == ("cancelled", cancelled)
    assert 0 < cancelled.usage.output_tokens < 2000
    with pytest.raises(openai.APIError, match="cancelled"):
        list(stream)

    waiting = respond(server, background=True, model=server.absent_model()).id
    with pytest.raises(openai.BadRequestError, match="is queued"):
        respond(server, previous_response_id=waiting)
    for each in (id, waiting):
        responses.delete(each)
        with pytest.raises(openai.NotFoundError):
            responses.retrieve(each)
    assert server.ended(waiting).status == "cancelled"


def test_failures(server):
    too_long = "x" * 5000
    with pytest.raises(openai.BadRequestError, match="context"):
        respond(server, too_long, stream=True)
    stream = respond(server, too_long, stream=True, background=True)
    failed = checked(islice(stream, 3))[-1].response
    assert (failed.status, failed.error.code) == ("failed", "invalid_prompt")
    with pytest.raises(openai.APIError, match="context"):
        next(stream)
    with pytest.raises(openai.BadRequestError, match="store"):
        respond(server, background=True, store=False)
    with pytest.raises(openai.NotFoundError):
        server.client.responses.retrieve(respond(server, store=False).id)


def test_a_conversations_images_count_towards_the_limit_together(server):
    def turn(size, **options):
        image = {"type": "input_image", "image_url": data_url(RED.ljust(size)), "detail": "low"}
        return respond(server, [{"role": "user", "content": [image]}], **options)

    first = turn(1_200_000)
    assert turn(1_200_000, previous_response_id=first.id).output  # the same image counts once
    with pytest.raises(openai.BadRequestError, match="--max-body-bytes"):
        turn(1_200_001, previous_response_id=first.id)


def test_a_conversation_is_continued_on_any_gateway_and_counted(server):
    conversation = server.client.conversations.create().id
    *_, done = respond(server, QUESTION, conversation=conversation, stream=True)
    first, count = done.response, server.client.responses.input_tokens.count
    tools = [{"type": "function", "name": "now"}]
    ways = [
        {"input": "More", "previous_response_id": first.id},
        {"input": [*QUESTION, {"id": first.output[0].id}, {"role": "user", "content": "More"}]},
        {"input": "More", "conversation": conversation},
    ]
    counts = [count(model=server.model, tools=tools, **way).input_tokens for way in ways]
    answers = [respond(server.elsewhere, tools=tools, **way) for way in ways]
    assert len({answer.output_text for answer in answers}) == 1
    assert {*counts, *(answer.usage.input_tokens for answer in answers)} == {counts[0]}
    assert len(server.client.conversations.items.list(conversation).data) == 4


def test_a_custom_tools_input_follows_its_grammar(server):
    grammar = {"type": "grammar", "syntax": "regex", "definition": r'"[a-c]{3}\n\\é'}
    patch = {"type": "custom", "name": "patch", "format": grammar}
    stream = respond(
        server,
        max_output_tokens=200,
        tools=[{"type": "namespace", "name": "disk", "description": "", "tools": [patch]}],
        tool_choice={"type": "custom", "name": "patch"},
        stream=True,
        extra_body={},
    )
    events = checked(stream)
    [call] = events[-1].response.output
    assert (call.type, call.namespace, call.name) == ("custom_tool_call", "disk", "patch")
    assert re.fullmatch(grammar["definition"], call.input)
    assert "".join(e.delta for e in events if e.type.endswith("input.delta")) == call.input
