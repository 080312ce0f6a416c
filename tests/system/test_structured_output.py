"""Constraints and tools through the `openai` SDK. The model is random: grammars do it all."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Annotated, Literal

import openai
import pytest
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response
from pydantic import BaseModel, Field

from tests.support.chats import Chat, picture
from tests.support.deployments import embedded
from tests.support.schemas import closed, validate
from tests.support.servers import eventually

FREELY = {"ignore_eos": False, "max_tokens": 400}
HELLO = [{"role": "user", "content": "Hello"}]


class Item(BaseModel):
    name: Annotated[str, Field(max_length=5)]
    unit: Literal["kg", "each"]


class Receipt(BaseModel):
    items: Annotated[list[Item], Field(min_length=1, max_length=2)]
    total: Annotated[int, Field(ge=0, le=999)] | None


TOOLS = [openai.pydantic_function_tool(Item), openai.pydantic_function_tool(Receipt)]


def json_schema(schema):
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}


def test_parse_with_an_image_and_several_choices(server):
    messages = Chat([[picture("receipt"), "Read it."]]).for_openai()
    completions = server.client.chat.completions
    answer = completions.parse(model=server.model, messages=messages, response_format=Receipt, n=3)
    assert [type(choice.message.parsed) for choice in answer.choices] == [Receipt] * 3
    stored = completions.retrieve(answer.id).choices
    assert [c.message.content for c in stored] == [c.message.content for c in answer.choices]


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        ({"regex": r"\d{3}-[a-f]+\."}, r"\d{3}-[a-f]+\."),
        ({"guided_regex": "é{2}😀"}, "éé😀"),
        ({"choices": ["a.b", "c|d"]}, r"a\.b|c\|d"),
        ({"guided_choice": ["up", "down"]}, "up|down"),
        ({"structured_outputs": {"choice": ["in", "out"]}}, "in|out"),
        ({"guided_json": {"type": "boolean"}}, "true|false"),
    ],
    ids=str,
)
def test_each_spelling_streamed_and_not(server, options, pattern):
    options = FREELY | options | {"temperature": 1, "seed": 1}
    choice = server.chat(**options).choices[0]
    assert re.fullmatch(pattern, choice.message.content)
    assert choice.finish_reason == "stop"
    chunks = server.chat(stream=True, **options)
    assert "".join(c.choices[0].delta.content or "" for c in chunks) == choice.message.content
    assert re.fullmatch(pattern, server.complete("Go", **options).choices[0].text)


def test_json_closes_on_a_model_that_loves_whitespace(server, token_of):
    bias = {token_of(byte): 100 for byte in b" \n\t"} | {token_of(ord("}")): 50}
    schema = closed(a={"type": "array", "maxItems": 2, "items": {"type": "null"}})
    for kind in (json_schema(schema), {"type": "json_object"}):
        choice = server.chat(response_format=kind, logit_bias=bias, **FREELY).choices[0]
        assert choice.finish_reason == "stop"
        validate(choice.message.content, schema if "json_schema" in kind else {"type": "object"})


def test_logprobs_under_a_grammar_are_the_models_own(server):
    options = FREELY | {"response_format": json_schema(closed(a_long_key={"enum": [1, 2]}))}
    plain = server.chat(**options).choices[0]
    scored = server.chat(logprobs=True, top_logprobs=20, **options).choices[0]
    entries = scored.logprobs.content
    assert "".join(entry.token for entry in entries) == plain.message.content
    assert all(-50 < top.logprob < 0 for entry in entries for top in [entry, *entry.top_logprobs])


def test_a_regex_runs_into_the_end_of_the_context(server):
    answer = server.chat(regex=r"(\d{2}x{300}){50}", ignore_eos=False, max_tokens=None)
    assert (answer.choices[0].finish_reason, answer.usage.total_tokens) == ("length", 2048)


def test_bad_constraints_get_a_400_beside_running_requests(server):
    bad = [
        ({"regex": "(a"}, "regex", "unclosed group"),
        ({"regex": "(a", "stream": True}, "regex", "unclosed group"),
        ({"response_format": json_schema({"not": {}})}, "response_format", "not"),
        ({"regex": "a", "choices": ["a"]}, "choices", "regex"),
        ({"regex": "a", "min_tokens": 3}, "min_tokens", "regex"),
        ({"tools": TOOLS, "tool_choice": {"type": "function", "name": "f"}}, "tool_choice", "'f'"),
    ]
    undisturbed = server.chat(max_tokens=200).choices
    with ThreadPoolExecutor(1) as pool:
        disturbed = pool.submit(server.chat, max_tokens=200)
        for options, param, cause in bad:
            with pytest.raises(openai.BadRequestError, match=cause) as refusal:
                server.chat(**FREELY | options)
            assert refusal.value.param == param
        assert server.chat(choices=["a"], **FREELY).choices[0].message.content == "a"
    assert disturbed.result().choices == undisturbed


def test_required_calls_streamed_stored_and_answered(server):
    completions = server.client.chat.completions
    options = {"model": server.model, "messages": HELLO, "tools": TOOLS, "seed": 1, "n": 6}
    whole = completions.parse(tool_choice="required", temperature=2, **options)
    with completions.stream(tool_choice="required", temperature=2, **options) as stream:
        chunks = [event.chunk for event in stream if event.type == "chunk"]
        streamed = stream.get_final_completion()

    def calls(answer):
        assert {choice.finish_reason for choice in answer.choices} == {"tool_calls"}
        made = [choice.message.tool_calls for choice in answer.choices]
        return [[(c.function.name, c.function.arguments) for c in each] for each in made]

    stored = completions.retrieve(whole.id)
    ChatCompletion.model_validate(stored.to_dict())
    for chunk in chunks:
        ChatCompletionChunk.model_validate(chunk.to_dict())
    assert calls(whole) == calls(streamed) == calls(stored)
    assert max(map(len, calls(whole))) > 1
    made = [call for choice in whole.choices for call in choice.message.tool_calls]
    assert all(isinstance(call.function.parsed_arguments, Item | Receipt) for call in made)
    assert len({call.id for call in made}) == len(made) < len(chunks) / 10

    message = stored.choices[0].message
    assert message.content is None

    def prompt_tokens(result):
        results = [
            {"role": "tool", "tool_call_id": call.id, "content": result}
            for call in message.tool_calls
        ]
        return server.chat([*HELLO, message.to_dict(), *results]).usage.prompt_tokens

    assert prompt_tokens("xxxx") - prompt_tokens("x") == 3 * len(message.tool_calls)


def test_the_other_tool_choices(server):
    named = {"type": "function", "function": {"name": "Item"}}
    among = {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [named]}}
    for options in ({"tool_choice": named}, {"tool_choice": among, "parallel_tool_calls": False}):
        for choice in server.chat(tools=TOOLS, n=4, temperature=2, **FREELY | options).choices:
            [call] = choice.message.tool_calls
            Item.model_validate_json(call.function.arguments)

    without = server.chat()
    assert server.chat(tools=TOOLS, tool_choice="none").choices == without.choices
    loose = [{"type": "function", "function": {"name": "f", "description": "x" * 100}}]
    assert server.chat(tools=loose).usage.prompt_tokens > without.usage.prompt_tokens + 100


def test_responses_parse(server):
    options = {"model": server.model, "input": "Read it.", "text_format": Receipt}
    answer = server.client.responses.parse(**options)
    assert isinstance(answer.output_parsed, Receipt)
    Response.model_validate(server.http.get(f"/v1/responses/{answer.id}").json())
    with server.client.responses.stream(**options) as stream:
        assert isinstance(stream.get_final_response().output_parsed, Receipt)


def test_responses_call_tools_and_take_their_results(server):
    responses = server.client.responses
    options = {"model": server.model, "tools": TOOLS, "extra_body": {"seed": 1}}
    with responses.stream(input="Hello", tool_choice="required", **options) as stream:
        events, answer = list(stream), stream.get_final_response()
    Response.model_validate(server.http.get(f"/v1/responses/{answer.id}").json())
    done = [e for e in events if e.type == "response.function_call_arguments.done"]
    assert [e.arguments for e in done] == [call.arguments for call in answer.output]
    assert isinstance(answer.output[0].parsed_arguments, Item | Receipt)

    calls = responses.retrieve(answer.id).output
    results = [{"type": "function_call_output", "call_id": c.call_id, "output": "7"} for c in calls]
    options |= {"max_output_tokens": 5, "tools": answer.tools}
    chained = responses.create(input=results, previous_response_id=answer.id, **options)
    spelled_out = responses.create(input=[*HELLO, *calls, *results], **options)
    assert chained.usage.input_tokens == spelled_out.usage.input_tokens > answer.usage.total_tokens
    kinds = ["message", *["function_call"] * len(calls), *["function_call_output"] * len(calls)]
    for each in (chained, spelled_out):
        assert [item.type for item in responses.input_items.list(each.id, order="asc")] == kinds


@pytest.mark.slow
def test_calls_constraints_and_scores_survive_a_crash(tiny_model, tmp_path):
    digits = {"type": "string", "pattern": r"^(\d{9}-forced-){80}$"}
    tool = {"type": "function", "function": {"name": "f", "parameters": closed(a=digits)}}
    options = {"ignore_eos": False, "max_tokens": 2000, "temperature": 1, "seed": 1, "stream": True}
    calling = {"tools": [tool], "tool_choice": tool} | options
    scoring = {"regex": r"\d{720}", "echo": True, "logprobs": 0} | options

    def gist(chunks):
        choices = [chunk.choices[0] for chunk in chunks]
        if chunks[0].object == "text_completion":
            return [token for choice in choices for token in choice.logprobs.tokens]
        calls = [call for choice in choices for call in choice.delta.tool_calls or ()]
        return [c.function.name for c in calls if c.id], "".join(
            c.function.arguments for c in calls
        )

    with embedded(tiny_model("llama"), tmp_path) as server:
        asks = [lambda: server.chat(**calling), lambda: server.complete("Go", **scoring)]
        undisturbed = [gist(list(ask())) for ask in asks]
        streams = [ask() for ask in asks]
        beginnings = [list(islice(stream, 30)) for stream in streams]
        server.gateway.engine().kill()
        for begun, stream, wanted in zip(beginnings, streams, undisturbed, strict=True):
            assert gist([*begun, *stream]) == wanted
            assert server.ended(begun[0].id).attempts == 2
    validate(undisturbed[0][1], closed(a=digits))


def test_batch_lines(server):
    chat = {"model": server.model, "messages": HELLO}
    bodies = {
        "label": chat | {"choices": ["cat", "dog"]},
        "call": chat
        | {"tools": TOOLS[:1], "tool_choice": "required", "parallel_tool_calls": False},
        "bad": chat | {"regex": "(a"},
    }
    common = {"method": "POST", "url": "/v1/chat/completions"}
    lines = "\n".join(json.dumps(common | {"custom_id": k, "body": v}) for k, v in bodies.items())
    files, batches = server.client.files, server.client.batches
    file = files.create(file=("lines.jsonl", lines.encode()), purpose="batch")
    id = batches.create(input_file_id=file.id, endpoint=common["url"], completion_window="24h").id
    eventually(lambda: batches.retrieve(id).status == "completed", 90)
    batch = batches.retrieve(id)
    texts = (files.content(id).text for id in (batch.output_file_id, batch.error_file_id))
    results = map(json.loads, "".join(texts).splitlines())
    answers = {line["custom_id"]: line["response"]["body"] for line in results}
    assert answers["label"]["choices"][0]["message"]["content"] in ("cat", "dog")
    [call] = answers["call"]["choices"][0]["message"]["tool_calls"]
    Item.model_validate_json(call["function"]["arguments"])
    assert answers["bad"]["error"]["param"] == "regex"
