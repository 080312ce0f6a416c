"""A field is honoured, refused by name, refused with its spelling, or ignored and named."""

import logging

import pytest
from openai.types import completion_create_params
from openai.types.chat import completion_create_params as chat_create_params
from openai.types.responses import response_create_params

from radixq_gateway.dialects.registry import DIALECTS
from radixq_gateway.translation.parsing import validate
from radixq_shared.errors import RequestError
from radixq_shared.jobs import Truncation
from radixq_shared.settings import RequestLimits
from tests.support.in_process import InProcess

CHAT, RESPONSES, COMPLETIONS = "/v1/chat/completions", "/v1/responses", "/v1/completions"
EMBEDDINGS, GENERATE = "/v1/embeddings", "/generate"
HI = {"role": "user", "content": "Hi"}
PREFILL = {"role": "assistant", "content": "Well,"}
TOOL = {"type": "function", "function": {"name": "now"}}
BODIES = {
    CHAT: {"messages": [HI]},
    RESPONSES: {"input": "Hi"},
    COMPLETIONS: {"prompt": "Hi"},
    EMBEDDINGS: {"input": "Hi"},
    GENERATE: {"text": "Hi"},
}
ASYNC = {"prefer": "respond-async"}


def read(path, **fields):
    """The draft, and the ignored fields."""
    body, endpoint = {"model": "m"} | BODIES[path] | fields, DIALECTS.endpoints[path]
    request, ignored = validate(endpoint.request, body, RequestLimits())
    return endpoint.draft(request, RequestLimits()), ignored


def refusal(path, **fields):
    with pytest.raises(RequestError) as raised:
        read(path, **fields)
    return raised.value.failure


@pytest.fixture
async def server(db, store):
    async with InProcess.open(db, store) as opened:
        yield opened


@pytest.mark.parametrize(
    ("path", "name", "harmless", "harmful"),
    [
        (CHAT, "functions", [], [{"name": "now"}]),
        (CHAT, "web_search_options", None, {}),
        (CHAT, "bad_words", [], ["no"]),
        (CHAT, "use_beam_search", False, True),
        (CHAT, "stop_sequences", [], ["."]),
        (CHAT, "system", "", "Be brief."),
        (CHAT, "extra_body", {}, {"top_k": 1}),
        (CHAT, "return_meta_info", False, True),
        (RESPONSES, "response_format", {"type": "text"}, {"type": "json_object"}),
        (RESPONSES, "ebnf", "", 'root ::= "a"'),
        (COMPLETIONS, "best_of", 1, 2),
        (COMPLETIONS, "add_special_tokens", True, False),
        (EMBEDDINGS, "embed_dtype", "float32", "float16"),
        (GENERATE, "return_routed_experts", False, True),
        (GENERATE, "lora_path", None, "an/adapter"),
    ],
)
def test_a_field_that_would_change_the_answer_is_refused(path, name, harmless, harmful):
    assert read(path, **{name: harmless}) == read(path)
    failure = refusal(path, **{name: harmful})
    assert (failure.code, failure.param) == ("unsupported_parameter", name)


@pytest.mark.parametrize(
    ("path", "fields", "param", "advice"),
    [
        (RESPONSES, {"max_tokens": 5}, "max_tokens", "Use `max_output_tokens`."),
        (CHAT, {"stop_sequences": ["."]}, "stop_sequences", "Use `stop`."),
        (GENERATE, {"temperature": 0}, "temperature", "Use `sampling_params`."),
        (
            GENERATE,
            {"sampling_params": {"max_tokens": 5}},
            "sampling_params.max_tokens",
            "Use `max_new_tokens`.",
        ),
        (
            CHAT,
            {"structured_outputs": {"grammar": "a"}},
            "structured_outputs.grammar",
            "supported.",
        ),
        (
            CHAT,
            {"response_format": {"type": "json_schema", "json_schema": {"properties": {}}}},
            "response_format.json_schema.properties",
            "Use `schema`.",
        ),
    ],
)
def test_another_apis_name_is_refused_with_ours(path, fields, param, advice):
    failure = refusal(path, **fields)
    assert failure.param == param
    assert failure.message.endswith(advice)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("temprature", "temperature"),
        ("tempreature", "temperature"),
        ("Temperature", "temperature"),
        ("max_token", "max_tokens"),
        ("maxTokens", "max_tokens"),
        ("top-p", "top_p"),
        ("topK", "top_k"),
        ("stops", "stop"),
        ("tool", "tools"),
        ("straem", "stream"),
        ("repitition_penality", "repetition_penalty"),
        ("bad_word", "bad_words"),
    ],
)
def test_a_near_miss_is_refused_with_the_spelling(typed, meant):
    failure = refusal(CHAT, **{typed: 1}, temperature=0)
    assert (failure.code, failure.param) == ("unknown_parameter", typed)
    assert failure.message.endswith(f"Did you mean `{meant}`?")


def test_a_near_miss_is_named_at_any_depth_and_before_the_field_that_is_missing():
    failure = refusal(CHAT, messages=[HI, {"role": "user", "contnet": "Hi"}])
    assert failure.param == "messages[1].contnet"
    failure = refusal(CHAT, tools=[{**TOOL, "function": {"name": "now", "paramters": {}}}])
    assert failure.param == "tools[0].function.paramters"


@pytest.mark.parametrize(
    "name",
    ["client_metadata", "conversation_id", "top_a", "mode", "prompt_cache_ttl", "reasoning_format"],
)
def test_other_fields_are_ignored_and_named(name):
    assert read(CHAT, **{name: 1}) == (read(CHAT)[0], [name])


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        (CHAT, chat_create_params.CompletionCreateParamsBase),
        (COMPLETIONS, completion_create_params.CompletionCreateParamsBase),
        (RESPONSES, response_create_params.ResponseCreateParamsBase),
    ],
)
def test_every_field_of_the_sdk_has_been_considered(path, fields):
    hints = {"access_programs", "background_options", "image", "storage_routing"}
    assert fields.__annotations__.keys() - DIALECTS.endpoints[path].request.known_fields() <= hints


def test_the_rule_reaches_into_a_tool_choice():
    choice = {"type": "function", "function": {"name": "now"}}
    assert read(CHAT, tools=[TOOL], tool_choice=choice | {"why": 1})[1] == ["tool_choice.why"]
    single = {"type": "auto", "disable_parallel_tool_use": True}
    assert refusal(CHAT, tool_choice=single).param == "tool_choice.disable_parallel_tool_use"


def test_ignored_fields_are_named_by_their_first_place():
    hint = {"cache_control": {"type": "ephemeral"}}
    part = {"type": "text", "text": "Hi", **hint}
    messages = [HI, {"role": "user", "content": [part.copy(), part.copy()]}, HI | {"colour": 1}]
    _, ignored = read(CHAT, messages=messages, tools=[TOOL | hint], stream_options={"pad": 1})
    assert sorted(ignored) == [
        "messages[1].content[0].cache_control",
        "messages[2].colour",
        "stream_options.pad",
        "tools[0].cache_control",
    ]


def test_a_users_own_names_are_not_fields():
    schema = {"type": "object", "properties": {"temprature": {"type": "number", "x-unit": "C"}}}
    tools = [{**TOOL, "function": {"name": "now", "parameters": schema}}]
    assert read(CHAT, tools=tools, metadata={"modle": "a"}, chat_template_kwargs={"a": 1})[1] == []


def test_an_answer_that_is_sent_back_has_nothing_to_name():
    call = {"id": "1", "type": "function", "function": {"name": "now", "arguments": "{}"}}
    answer = {"role": "assistant", "refusal": None, "annotations": [], "tool_calls": [call]}
    assert read(CHAT, messages=[HI, answer])[1] == []


def test_unknown_fields_are_limited():
    messages = [HI | {f"extra{index}": 1} for index in range(257)]
    assert len(read(CHAT, messages=messages[:-1])[1]) == 256
    assert refusal(CHAT, messages=messages).code == "limit_exceeded"


async def test_the_header_and_the_log_name_fields(server, caplog):
    async def post(**fields):
        body = {"model": "m", "messages": [HI]} | fields
        return await server.http.post(CHAT, json=body, headers=ASYNC)

    caplog.set_level(logging.INFO, "radixq_gateway")
    assert "x-radixq-ignored" not in (await post()).headers
    response = await post(**{"colour": 1, "a,\r\nb: é": 2})
    assert response.status_code == 202
    assert response.headers["x-radixq-ignored"] == "colour, a%2C%0D%0Ab%3A%20%C3%A9"
    assert caplog.records[-1].fields["ignored"] == response.headers["x-radixq-ignored"]
    assert (await post(temprature=1)).status_code == 400
    assert caplog.records[-1].fields["param"] == "temprature"
    many = (await post(**{f"{index:099}": 1 for index in range(200)})).headers["x-radixq-ignored"]
    assert len(many) < 1600
    assert many.endswith(f"+{200 - many.count(',')} more")


@pytest.mark.parametrize(
    ("fields", "ending"),
    [
        ({}, "reply"),
        ({"add_generation_prompt": False}, "closed"),
        ({"continue_final_message": True}, "continue"),
        ({"continue_final_message": True, "add_generation_prompt": False}, "continue"),
        ({"messages": [HI, PREFILL | {"prefix": True}]}, "continue"),
        ({"messages": [HI, PREFILL | {"partial": True}]}, "continue"),
    ],
)
def test_how_a_chat_ends(fields, ending):
    assert read(CHAT, **{"messages": [HI, PREFILL]} | fields)[0].prompts[0].ending == ending


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"continue_final_message": True, "add_generation_prompt": True}, "add_generation_prompt"),
        ({"messages": [PREFILL | {"prefix": True}, HI]}, "messages[0].prefix"),
        ({"truncate_prompt_tokens": 0}, "truncate_prompt_tokens"),
        ({"tools": [TOOL], "tool_choice": "sometimes"}, "tool_choice"),
    ],
)
def test_an_error_names_the_field_that_was_sent(fields, param):
    assert refusal(CHAT, **fields).param == param


def test_an_unknown_type_is_named():
    assert "'web_search'" in refusal(CHAT, tools=[{"type": "web_search"}]).message
    audio = {"role": "user", "content": [{"type": "input_audio"}]}
    assert "'input_audio'" in refusal(CHAT, messages=[audio]).message


def test_a_malformed_part_is_explained_in_the_terms_of_json():
    for part, words in (({"text": "Hi"}, ".type` is required."), ("Hi", "must be an object.")):
        assert refusal(CHAT, messages=[HI | {"content": [part]}]).message.endswith(words)


def test_other_spellings_are_honoured():
    brief = {"type": "enabled", "budget_tokens": 1024}
    assert read(CHAT, thinking=brief) == read(CHAT, reasoning_effort="low")
    assert read(CHAT, max_tokens=-1) == read(CHAT)
    assert read(COMPLETIONS, max_tokens=-1)[0].sampling.max_tokens is None
    assert read(CHAT, tools=[TOOL], tool_choice="any")[0].prompts[0].tools.required
    assert read(CHAT, thinking={"type": "disabled"}) == read(CHAT, reasoning_effort="none")


def test_generation_keeps_a_prompts_end_and_an_embedding_its_start():
    def truncation(path, **fields):
        return read(path, **{"truncate_prompt_tokens": 4} | fields)[0].truncation

    assert truncation(CHAT) == Truncation(max_tokens=4, drop="first_tokens")
    assert truncation(EMBEDDINGS) == Truncation(max_tokens=4, drop="last_tokens")
    assert truncation(COMPLETIONS, truncation_side="right").drop == "last_tokens"
    assert truncation(COMPLETIONS, truncate_prompt_tokens=-1).max_tokens is None
