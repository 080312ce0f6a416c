"""Each limit takes what is at it, and refuses one more by the name of its flag."""

import json
import re
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from radixq_gateway.dialects.openai.chat import CHAT
from radixq_gateway.dialects.openai.responses.request import RESPONSES
from radixq_gateway.dialects.registry import DIALECTS
from radixq_gateway.images.loader import ImageLoader
from radixq_gateway.jobs.resolver import Resolver
from radixq_gateway.translation import parsing
from radixq_gateway.translation.draft import ChatDraft, Draft, ImageSource
from radixq_gateway.translation.limits import check_limits
from radixq_gateway.translation.parsing import parse_json, validate
from radixq_shared.errors import RequestError
from radixq_shared.jobs import InputGrammar, Sampling, Tool, ToolUse
from radixq_shared.settings import RequestLimits
from tests.support.chats import Chat, picture

HELLO = {"role": "user", "content": "Hello"}
RED = picture("red_circle")


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


async def take(limits, **fields):
    body = json.dumps({"model": "m", "messages": [HELLO]} | fields).encode()
    draft = CHAT.draft(validate(CHAT.request, parse_json(body, limits), limits).request, limits)
    resolver = Resolver({ImageSource: ImageLoader(limits)})
    try:
        await resolver.resolve(draft, None)
    finally:
        await resolver.close()


@pytest.mark.parametrize(
    ("name", "limit", "fields"),
    [
        ("max_messages", 5, lambda n: {"messages": [HELLO] * n}),
        ("max_content_parts", 5, lambda n: {"messages": Chat([["a"] * n]).for_openai()}),
        ("max_choices", 5, lambda n: {"n": n}),
        ("max_choices", 5, lambda n: {"n": float(n)}),
        ("max_choices", 5, lambda n: {"n": f" +{n}"}),
        ("max_stop_strings", 5, lambda n: {"stop": ["a"] * n}),
        ("max_json_depth", 9, lambda n: {"prediction": {"a": nested(n - 2)}}),
        ("max_json_values", 99, lambda n: {"stop_token_ids": [1] * (n - 6)}),
        ("max_regex_bytes", 5, lambda n: {"regex": "a" * n}),
        ("max_images", 2, lambda n: {"messages": Chat([[RED] * n]).for_openai()}),
        (
            "max_image_bytes",
            len(RED),
            lambda n: {"messages": Chat([[RED.ljust(n, b"\0")]]).for_openai()},
        ),
        (
            "max_schema_bytes",
            99,
            lambda n: {
                "response_format": {
                    "type": "json_schema",
                    "json_schema": {"name": "s", "schema": {"title": "a" * (n - 12)}},
                }
            },
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_at_the_limit_and_past_it(name, limit, fields):
    limits = RequestLimits(**{name: limit})
    await take(limits, **fields(limit))
    with pytest.raises(RequestError, match="--" + name.replace("_", "-")):
        await take(limits, **fields(limit + 1))


@pytest.mark.parametrize(
    ("path", "body", "flag", "param"),
    [
        ("/v1/chat/completions", {"messages": [{}] * 6}, "messages", "messages"),
        ("/v1/chat/completions", {"messages": [{"content": [0] * 6}]}, "content-parts", "messages"),
        ("/v1/responses", {"input": [{}] * 6}, "messages", "input"),
        ("/v1/messages", {"messages": [{}] * 6}, "messages", "messages"),
        ("/v1/messages", {"system": [0] * 6}, "content-parts", "system"),
        (
            "/v1/messages",
            {"messages": [{"content": [{"content": [{"source": {"content": [0] * 4}}]}]}]},
            "content-parts",
            "messages",
        ),
        ("/v1/messages", {"stop_sequences": [0] * 6}, "stop-strings", "stop_sequences"),
        ("/v1/completions", {"stop": [0] * 6}, "stop-strings", "stop"),
        ("/generate", {"image_data": [0] * 6}, "images", "image_data"),
        (
            "/generate",
            {"sampling_params": {"stop": [0] * 6}},
            "stop-strings",
            "sampling_params.stop",
        ),
    ],
)
def test_a_long_list_is_refused_before_its_items_are_validated(path, body, flag, param):
    limits = RequestLimits(max_messages=5, max_content_parts=5, max_stop_strings=5, max_images=5)
    with pytest.raises(RequestError, match=f"--max-{flag}") as refusal:
        validate(DIALECTS.endpoints[path].request, body, limits)
    assert refusal.value.failure.param == param


def test_instructions_and_plain_texts_count_against_no_limit():
    limits = RequestLimits(max_messages=2, max_content_parts=1)
    body = {"model": "m", "instructions": "Be brief.", "input": [HELLO, HELLO]}
    draft = RESPONSES.draft(validate(RESPONSES.request, body, limits).request, limits)
    assert len(draft.prompts[0].messages) == 3


@pytest.mark.parametrize("unit", [b"[],", b'"",', b"[", b'{"a":'])
def test_a_bomb_is_refused_before_it_is_parsed(unit):
    body = b"[" + unit * (8_000_000 // len(unit))
    tracemalloc.start()
    try:
        with pytest.raises(RequestError, match="--max-json-"):
            parse_json(body, RequestLimits(max_json_values=100_000))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 2 * len(body)


def depth_of(value):
    items = value.values() if isinstance(value, dict) else value
    return 1 + max(map(depth_of, items), default=0) if isinstance(value, dict | list) else 0


TRICKY = st.text('[]{}",\\a', max_size=6)


@settings(derandomize=True, max_examples=300)
@given(
    st.recursive(TRICKY, lambda inner: st.lists(inner) | st.dictionaries(TRICKY, inner)),
    st.integers(4, 9),
)
def test_brackets_in_strings_do_not_count(value, padding):
    body = ("[" * padding + json.dumps(value) + "]" * padding).encode()
    if depth_of(value) + padding <= 8:
        assert parse_json(body, RequestLimits(max_json_depth=8)) == json.loads(body)
    else:
        with pytest.raises(RequestError, match="--max-json-depth"):
            parse_json(body, RequestLimits(max_json_depth=8))


def test_the_manual_has_every_limit():
    manual = (Path(__file__).parents[3] / "docs/reference/cli.md").read_text()
    documented = set(re.findall(r"`--([a-z-]+)`", manual))
    assert {name.replace("_", "-") for name in RequestLimits.model_fields} <= documented


def test_a_second_encoding_cannot_hide_the_depth():
    with pytest.raises(RequestError):
        parse_json(
            b"\xef\xbb\xbf" + ('["\\"",' + "[" * 100_000).encode("utf-16-le"), RequestLimits()
        )


def test_the_grammars_of_tools_share_the_limit_on_regexes():
    tool = Tool("f", "", "{}", grammar=InputGrammar("regex", "abc"))
    chat = ChatDraft([], ToolUse([tool, tool], ["f"]))
    draft = Draft(model="m", prompts=[chat], sampling=Sampling())
    check_limits(draft, 0, RequestLimits(max_regex_bytes=6))
    with pytest.raises(RequestError, match=r"`tools` .* --max-regex-bytes"):
        check_limits(draft, 0, RequestLimits(max_regex_bytes=5))


@pytest.mark.parametrize("window", range(1, 8))
def test_values_are_counted_alike_wherever_the_windows_end(monkeypatch, window):
    monkeypatch.setattr(parsing, "WINDOW_BYTES", window)
    strings = ['\\",[', "\\", "\\\\", '"', ",,{"]
    data = json.dumps(strings).encode()
    assert parse_json(data, RequestLimits(max_json_values=5)) == strings
    with pytest.raises(RequestError, match="--max-json-values"):
        parse_json(data, RequestLimits(max_json_values=4))
