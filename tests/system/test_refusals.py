"""Bad input gets a clear 4xx, and harms no other request."""

import io
import re
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from PIL import Image

from tests.support.chats import Chat, data_url, picture
from tests.support.deployments import embedded

RED = picture("red_circle")


def refusal(ask, *arguments, **options):
    with pytest.raises(openai.APIStatusError) as caught:
        ask(*arguments, **options)
    assert set(caught.value.body) == {"message", "type", "param", "code"}
    assert caught.value.request_id
    return caught.value


BAD_OPTIONS = [
    ("temperature", -3),
    ("temperature", "hot"),
    ("top_p", 1.5),
    ("seed", 2**70),
    ("n", 0),
    ("n", 10**6),
    ("max_tokens", 0),
    ("max_tokens", 2**64),
    ("min_tokens", 13),
    ("top_k", 2**40),
    ("top_logprobs", 3),
    ("stop", [1]),
    ("stop_token_ids", [288]),
    ("logit_bias", {"288": 1}),
    ("logit_bias", {"-1": 1}),
    ("logit_bias", {"cat": 1}),
    ("logit_bias", {"5": 1000}),
    ("repetition_penalty", 0),
    ("response_format", {"type": "json_schema"}),
    ("tools", [{"type": "function", "function": {"name": "f g"}}]),
    ("tool_choice", "required"),
    ("choices", []),
    ("regex", "a" * 1_000_000),
    ("chat_template_kwargs", {"chat_template": "{{ 1 }}"}),
    ("temprature", 1),
]


@pytest.mark.parametrize(("name", "value"), BAD_OPTIONS, ids=lambda value: str(value)[:40])
def test_a_bad_option_is_named(server, name, value):
    error = refusal(server.chat, **{name: value})
    assert error.status_code == 400
    assert error.param.startswith(name)
    assert name in error.body["message"]


@pytest.mark.parametrize(
    ("messages", "param"),
    [
        ([], "messages"),
        ([{"role": "wizard", "content": "x"}], "messages[0].role"),
        ([{"role": "assistant", "function_call": {"name": "f"}}], "messages[0].function_call"),
        ([{"role": "user"}], "messages[0].content"),
        ([{"role": "user", "content": 5}], "messages[0].content"),
        ([{"role": "user", "content": [{"type": "input_audio"}]}], "messages[0].content[0]"),
        ([{"role": "user", "content": [{"type": "text"}]}], "messages[0].content[0].text"),
    ],
    ids=str,
)
def test_a_bad_message_is_located(server, messages, param):
    error = refusal(server.chat, messages)
    assert (error.status_code, error.param) == (400, param)


def png_header(width, height):
    chunk = b"IHDR" + struct.pack(">II", width, height) + RED[24:29]
    return RED[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + RED[33:]


@pytest.mark.parametrize(
    ("url", "why"),
    [
        (data_url(RED[:1500]), "damaged"),
        (data_url(b"<html>Not found</html>"), "formats"),
        (data_url(png_header(60_000, 60_000)), "3600000000 pixels"),
        ("data:image/png;base64,@@@", "base64"),
        ("file:///some/picture.png", "http(s)"),
        ("{site}/missing", "404"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_image_is_named_and_leaves_no_job(server, picture_site, url, why):
    messages = Chat([[RED, RED]]).for_openai()
    messages[0]["content"][1]["image_url"]["url"] = url.format(site=picture_site)
    jobs = server.sql("SELECT count(*) FROM request_log")
    error = refusal(server.chat, messages)
    assert (error.status_code, error.code) == (400, "invalid_image")
    assert "Image 2" in error.body["message"]
    assert why in error.body["message"]
    assert server.sql("SELECT count(*) FROM request_log") == jobs


@pytest.mark.parametrize("size", [(1, 1), (700, 1), (40, 3), (1, 5000)])
@pytest.mark.parametrize("detail", ["low", "high"])
def test_odd_sizes_are_answered(server, size, detail):
    file = io.BytesIO()
    Image.new("RGB", size, "red").save(file, "PNG")
    assert server.chat(Chat([[file.getvalue()]], detail).for_openai()).usage.completion_tokens == 12


@pytest.mark.parametrize("images", [25, 30], ids=["with their text", "alone"])
def test_images_that_overflow_the_context_once_expanded(server, images):
    error = refusal(server.chat, Chat([[RED] * images], detail="high").for_openai())
    assert (error.status_code, error.code) == (400, "context_length_exceeded")
    needed, _, limit, *_ = counts = [*map(int, re.findall(r"\d+", error.body["message"]))]
    assert (limit, images * 5 * 16 in counts) == (2048, True)
    assert needed > limit


@pytest.mark.parametrize(
    ("arguments", "why"),
    [("x" * 1_000_000, "too long"), ("[" * 900 + "]" * 900, "")],
    ids=["enormous", "nested"],
)
def test_monstrous_tool_calls(server, arguments, why):
    call = {"id": "1", "function": {"name": "f", "arguments": arguments}}
    messages = [{"role": "assistant", "tool_calls": [call], "content": "x" * 3000}]
    error = refusal(server.chat, messages)
    assert (error.status_code, error.param) == (400, "messages")
    assert why in error.body["message"]


def test_min_tokens_beyond_the_context(server):
    assert refusal(server.chat, min_tokens=5000, max_tokens=None).param == "min_tokens"


def test_an_unknown_model(server):
    error = refusal(server.chat, model="gpt-4o")
    assert (error.status_code, error.code) == (404, "model_not_found")
    assert server.model in error.body["message"]


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"", 400),
        (b"{", 400),
        (b"[]", 400),
        (b"null", 400),
        (b"\xff\xff\xff", 400),
        (b"[" * 100_000, 400),
        (b" " * 2_000_001, 413),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_bad_body(server, body, status):
    response = server.http.post("/v1/chat/completions", content=body)
    assert response.status_code == status
    assert "body" in response.json()["error"]["message"]


def test_unknown_routes_and_other_origins(server):
    assert server.http.get("/v1/nothing").json()["error"]["code"] == "not_found"
    assert server.http.put("/v1/completions").status_code == 405
    for origin, status in (("https://a.example", 403), (server.url, 200)):
        headers = {"origin": origin, "authorization": ""}
        assert server.http.get("/v1/models", headers=headers).status_code == status


def test_refusals_harm_no_running_request(server):
    undisturbed = server.chat(max_tokens=600).choices
    with ThreadPoolExecutor(1) as pool:
        disturbed = pool.submit(server.chat, max_tokens=600)
        while not disturbed.done():
            refusal(server.chat, logit_bias={"999999": 1})
            refusal(server.complete, [5, 999_999])
            refusal(server.chat, "x" * 5000)
    assert disturbed.result().choices == undisturbed
    assert server.ended(disturbed.result().id).attempts == 1


@pytest.mark.slow
def test_a_text_model_with_a_small_pool(tiny_model, tmp_path):
    with embedded(tiny_model("llama"), tmp_path, "--kv-cache-tokens", 300) as server:
        error = refusal(server.chat, "x" * 1000)
        assert (error.status_code, error.code) == (400, "context_length_exceeded")
        assert "KV cache holds 300" in error.body["message"]
        assert server.chat(max_tokens=None).usage.total_tokens == 300

        error = refusal(server.chat, Chat([[RED]]).for_openai())
        assert error.status_code == 400
        assert "does not take images" in error.body["message"]
