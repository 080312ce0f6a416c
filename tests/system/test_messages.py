"""Anthropic's Messages API, through its SDK."""

import base64
from contextlib import closing
from uuid import uuid4

import anthropic
import pydantic
import pytest
from anthropic.types import Message

from tests.support import batches
from tests.support.chats import Chat, picture
from tests.support.schemas import closed

HELLO = [{"role": "user", "content": "Hello"}]
GREEDY = {"temperature": 0, "ignore_eos": True}
SCHEMA = closed(city={"enum": ["Oslo", "Rome"]})
WEATHER = {"name": "weather", "input_schema": SCHEMA, "strict": True}
IMAGE = {
    "type": "image",
    "source": {
        "type": "base64",
        "media_type": "image/png",
        "data": base64.b64encode(picture("red_circle")).decode(),
    },
}


@pytest.fixture
def client(server):
    with closing(server.anthropic()) as client:
        yield client


@pytest.fixture
def ask(server, client):
    """The message, which must be the same whether or not it is streamed."""

    def ask(messages=HELLO, max_tokens=12, extra_body=GREEDY, **fields):
        fields |= {"model": server.model, "messages": messages}
        counted = client.messages.count_tokens(**fields_to_count(fields)).input_tokens
        fields |= {"max_tokens": max_tokens, "extra_body": extra_body, "timeout": 120}
        whole = client.messages.create(**fields)
        Message.model_validate(whole.to_dict())
        with client.messages.stream(**fields) as stream:
            assert input_tokens(next(stream).message) == counted
            streamed = stream.get_final_message()
        assert said(streamed) == said(whole)
        assert input_tokens(streamed) == input_tokens(whole) == counted
        return whole

    return ask


def fields_to_count(fields):
    return {name: value for name, value in fields.items() if name != "stop_sequences"}


def said(message):
    blocks = [
        getattr(block, "text", None) or getattr(block, "input", "") for block in message.content
    ]
    return blocks, message.stop_reason, message.stop_sequence, message.usage.output_tokens


def input_tokens(message):
    return message.usage.input_tokens + message.usage.cache_read_input_tokens


def test_a_message_is_the_same_as_a_chat_completion(server, ask):
    [turn] = Chat([[picture("red_circle"), "What is it?"]], detail="auto").for_openai()
    chat = server.chat([{"role": "system", "content": "Be brief."}, turn])
    message = ask(
        [{"role": "user", "content": [IMAGE, {"type": "text", "text": "What is it?"}]}],
        system=[{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
    )
    assert said(message) == ([chat.choices[0].message.content], "max_tokens", None, 12)
    assert input_tokens(message) == chat.usage.prompt_tokens


def test_an_uploaded_image_is_the_same_as_its_bytes(client, ask):
    file = client.beta.files.upload(file=("circle.png", picture("red_circle"), "image/png"))
    by_id = {"type": "image", "source": {"type": "file", "file_id": file.id}}
    uploaded, inline = (ask([{"role": "user", "content": [each]}]) for each in (by_id, IMAGE))
    assert (said(uploaded), input_tokens(uploaded)) == (said(inline), input_tokens(inline))


def test_cached_tokens_are_not_input_tokens(server, client):
    fields = {"model": server.model, "system": uuid4().hex, "messages": HELLO}
    warming = client.messages.create(**fields, max_tokens=0)
    assert (warming.content, warming.stop_reason) == ([], "max_tokens")
    start, *_ = client.messages.create(**fields, max_tokens=1, stream=True)
    usage = start.message.usage
    assert (usage.input_tokens, usage.cache_read_input_tokens) == (1, input_tokens(warming) - 1)


def test_the_stop_sequence_that_matched_is_named(ask):
    text = ask(max_tokens=40).content[0].text
    stop = next(text[at : at + 2] for at in range(5, 30) if text.find(text[at : at + 2]) == at)
    message = ask(max_tokens=40, stop_sequences=["never written", stop])
    assert said(message)[:3] == ([text.partition(stop)[0]], "stop_sequence", stop)


def test_an_answer_may_ask_for_more_than_the_context_holds(server, client, ask):
    empty = client.messages.count_tokens(model=server.model, messages=HELLO).input_tokens
    filler = "x" * (2048 - empty - 5)
    message = ask([{"role": "user", "content": f"Hello{filler}"}], max_tokens=128_000)
    assert said(message)[1:] == ("model_context_window_exceeded", None, 5)


def test_a_prefill_is_continued(ask, token_of):
    only_a = GREEDY | {"logit_bias": {token_of(ord("a")): 100}}
    plain = ask(max_tokens=3, extra_body=only_a)
    prefill = {"role": "assistant", "content": "xyz"}
    continued = ask([*HELLO, prefill], max_tokens=3, extra_body=only_a)
    assert continued.content[0].text == "aaa"
    assert input_tokens(continued) == input_tokens(plain) + len(" xyz")


def test_a_tool_call_and_its_follow_up(ask):
    choice = {"type": "tool", "name": "weather"}
    first = ask(max_tokens=200, extra_body={"temperature": 0}, tools=[WEATHER], tool_choice=choice)
    [call] = first.content
    assert (first.stop_reason, call.name) == ("tool_use", "weather")
    assert call.input["city"] in ("Oslo", "Rome")

    def follow_up(*content):
        result = {"type": "tool_result", "tool_use_id": call.id, "content": content}
        turn = {"role": "user", "content": [result, {"type": "text", "text": "And now?"}]}
        messages, tools = [*HELLO, first.to_param(), turn], [WEATHER | {"strict": False}]
        return input_tokens(ask(messages, tools=tools))

    rain = {"type": "text", "text": "Rain"}
    assert follow_up() < follow_up(rain) < follow_up(rain, IMAGE) - 16


def test_output_that_follows_a_pydantic_model(server, client):
    class Verdict(pydantic.BaseModel):
        is_red: bool

    message = client.messages.parse(
        model=server.model, messages=HELLO, max_tokens=200, output_format=Verdict
    )
    assert isinstance(message.parsed_output, Verdict)
    assert message.stop_reason == "end_turn"


def test_a_request_is_stored_like_any_other(server, client):
    fields = {"model": server.model, "messages": HELLO, "max_tokens": 4}
    fields |= {"metadata": {"user_id": "ann"}, "tools": [{"type": "bash_20250124", "name": "bash"}]}
    answer = client.beta.messages.with_raw_response.create(**fields, betas=["any-2030-01-01"])
    message = answer.parse()
    assert answer.headers["x-radixq-ignored"] == "tools.bash"
    assert message._request_id == answer.headers["x-request-id"]
    row = server.ended(message.id)
    assert (row.endpoint, row.prompt_tokens) == ("/v1/messages", input_tokens(message))
    assert server.http.get(f"/v1/jobs/{message.id}").json()["result"] == message.to_dict()

    job = server.http.post("/v1/messages", json=fields, headers={"prefer": "respond-async"}).json()
    server.ended(job["id"])
    assert Message.model_validate(server.http.get(f"/v1/jobs/{job['id']}").json()["result"])


def test_a_batch_of_messages(server, client):
    fields = {"messages": HELLO, "max_tokens": 4}
    lines = batches.jsonl([batches.line("a", server.model, url="/v1/messages", **fields)])
    batch = batches.ended(server.client, batches.start(server.client, lines, "/v1/messages"))
    [result] = batches.results(server.client, batch.output_file_id)
    direct = client.messages.create(model=server.model, **fields, extra_body=GREEDY)
    assert said(Message.model_validate(result["response"]["body"])) == said(direct)


@pytest.mark.parametrize("stream", [False, True])
def test_errors(server, client, stream):
    def create(content="Hello", model=server.model):
        messages = [{"role": "user", "content": content}]
        client.messages.create(model=model, messages=messages, max_tokens=1, stream=stream)

    with pytest.raises(anthropic.BadRequestError, match="prompt is too long") as too_long:
        create("x" * 3000)
    assert too_long.value.body["error"]["type"] == "invalid_request_error"
    assert too_long.value.request_id.startswith("req_")
    with pytest.raises(anthropic.NotFoundError, match="not_found_error"):
        create(model="unknown")
    with pytest.raises(anthropic.BadRequestError, match=r"messages\[0\]\.content\[0\]"):
        create([{"type": "image", "source": IMAGE["source"] | {"data": "AAAA"}}])


def test_models(server, client):
    for models in (client.models, client.beta.models):
        listed = {model.id: model for model in models.list()}
        assert listed[server.model].to_dict() == models.retrieve(server.model).to_dict()
    model = anthropic.types.ModelInfo.model_validate(listed[server.model].to_dict())
    assert (model.display_name, model.max_input_tokens) == (server.model, 2048)


@pytest.mark.slow
def test_a_rate_limit_reserves_no_more_than_the_context(guarded):
    with guarded.with_new_key(tokens_per_minute=10_000).anthropic() as client:
        create = client.messages.with_raw_response.create
        answer = create(
            model=guarded.model, messages=HELLO, max_tokens=20_000, stop_sequences=["a"]
        )
    assert 7800 < int(answer.headers["x-ratelimit-remaining-tokens"]) < 10_000 - 2048


@pytest.mark.slow
def test_either_header_carries_the_key(guarded):
    fields = {"model": guarded.model, "messages": HELLO, "max_tokens": 1}
    for key in ({"api_key": guarded.key}, {"auth_token": guarded.key}):
        with anthropic.Anthropic(base_url=guarded.url, **key) as client:
            assert client.messages.create(**fields).usage.output_tokens == 1
            assert client.models.list().data
    with (
        anthropic.Anthropic(base_url=guarded.url, api_key="wrong") as client,
        pytest.raises(anthropic.AuthenticationError, match=r"x-api-key.*authentication_error"),
    ):
        client.messages.create(**fields)
