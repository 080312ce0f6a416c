"""What a request to /v1/messages becomes, and what is refused."""

import pytest

from radixq_gateway.dialects.anthropic.messages import MESSAGES
from radixq_gateway.jobs.resolver import expand
from radixq_gateway.translation.draft import DraftMessage
from radixq_gateway.translation.parsing import validate
from radixq_shared.errors import RequestError
from radixq_shared.jobs import STOP_AND_USAGE_VERSION, Tool, ToolCall
from radixq_shared.settings import RequestLimits

IMAGE = {"type": "image", "source": {"type": "url", "url": "http://pictures.test/a.png"}}
SEARCH = {"type": "web_search_20250305", "name": "web_search", "max_uses": 3}


def text(words):
    return {"type": "text", "text": words}


def turn(role, *content, **fields):
    blocks = [text(each) if isinstance(each, str) else each for each in content]
    return {"role": role, "content": blocks, **fields}


def tool(name, **fields):
    return {"name": name, "input_schema": {"type": "object"}, **fields}


def call(id):
    return {"type": "tool_use", "id": id, "name": "f", "input": {"a": "é"}}


def result(id, content, **fields):
    return {"type": "tool_result", "tool_use_id": id, "content": content, **fields}


def document(**source):
    return {"type": "document", "source": source}


HELLO = turn("user", "Hello")


def drafted(*messages, **fields):
    """The draft, and the names of all that was ignored."""
    body = {"model": "m", "max_tokens": 5, "messages": list(messages or [HELLO])} | fields
    request, unknown = validate(MESSAGES.request, body, RequestLimits())
    draft = MESSAGES.draft(request, RequestLimits())
    return draft, [*unknown, *draft.ignored]


def chat(*messages, **fields):
    return drafted(*messages, **fields)[0].prompts[0]


def shown(*messages, **fields):
    return [each.name for each in chat(*messages, **fields).tools.tools]


def test_results_follow_their_calls_and_text_follows_them():
    results = [result("1", [text("Rain"), IMAGE]), result("2", "No such city", is_error=True)]
    _, asked, first, second, more = chat(
        HELLO,
        turn("assistant", {"type": "thinking", "thinking": "Hm", "signature": "x"}, "Wait"),
        turn("assistant", call("1"), " now.", call("2")),
        turn("user", "Here.", results[0]),
        turn("user", results[1], "And?"),
    ).messages
    calls = [ToolCall(id, "f", '{"a":"é"}') for id in "12"]
    assert asked == DraftMessage("assistant", ["Wait now."], tool_calls=calls, reasoning="Hm")
    assert (first.role, first.tool_call_id, first.parts[0]) == ("tool", "1", "Rain")
    assert first.parts[1].param == "messages[3].content[1].content[1]"
    assert second == DraftMessage("tool", ["Error: No such city"], tool_call_id="2")
    assert more == DraftMessage("user", ["Here.", "And?"])


def test_documents_and_search_results_become_text():
    plain = document(type="text", media_type="text/plain", data="Grass") | {"title": "Notes"}
    found = {"type": "search_result", "source": "u", "title": "T", "content": [text("Sky")]}
    mixed = document(type="content", content=[text("Above"), IMAGE, text("Below")])
    [message] = chat(turn("user", plain, found, mixed)).messages
    assert [getattr(part, "url", part) for part in message.parts] == [
        "<document>\n<title>Notes</title>\nGrass\n</document>",
        "<search_result>\n<title>T</title>\n<source>u</source>\nSky\n</search_result>",
        "<document>\nAbove\n",
        IMAGE["source"]["url"],
        "\nBelow\n</document>",
    ]


@pytest.mark.parametrize(
    ("last", "ending", "num_turns"),
    [
        (HELLO, "reply", 1),
        (turn("assistant", "{"), "continue", 2),
        (turn("assistant", ""), "reply", 1),
    ],
)
def test_a_last_message_from_the_assistant_is_a_prefill(last, ending, num_turns):
    draft = chat(HELLO, last)
    assert (draft.ending, len(draft.messages)) == (ending, num_turns)


@pytest.mark.parametrize(
    ("thinking", "effort", "expected"),
    [
        (None, None, "none"),
        (None, "low", "low"),
        ({"type": "disabled"}, "high", "none"),
        ({"type": "adaptive"}, None, "medium"),
        ({"type": "adaptive"}, "max", "max"),
        ({"type": "adaptive", "display": "updates"}, None, "medium"),
        ({"type": "enabled", "budget_tokens": 1024}, None, "low"),
        ({"type": "enabled", "budget_tokens": 31_999}, None, "high"),
    ],
)
def test_thinking_becomes_an_effort(thinking, effort, expected):
    assert chat(thinking=thinking, output_config={"effort": effort}).reasoning_effort == expected


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        (None, (["f", "g"], False, True)),
        ({"type": "auto", "disable_parallel_tool_use": True}, (["f", "g"], False, False)),
        ({"type": "any"}, (["f", "g"], True, True)),
        ({"type": "tool", "name": "g"}, (["g"], True, False)),
        ({"type": "none"}, None),
    ],
)
def test_tool_choice(choice, expected):
    use = chat(tools=[tool("f"), SEARCH, tool("g")], tool_choice=choice).tools
    assert (use and (use.allowed, use.required, use.parallel)) == expected


def test_examples_reach_the_model_in_the_description():
    tools = [tool("f", description="Adds.", input_examples=[{"a": 1}], strict=True)]
    expected = Tool("f", 'Adds.\nExample input: {"a":1}', '{"type":"object"}', strict=True)
    assert chat(tools=tools).tools.tools == [expected]


def test_a_deferred_tool_is_shown_once_something_loads_it():
    tools = [tool("f"), tool("g", defer_loading=True), tool("h", defer_loading=True)]
    found = turn("user", result("1", [{"type": "tool_reference", "tool_name": "g"}]))
    changes = turn(
        "system",
        {"type": "tool_addition", "tool": {"type": "tool_reference", "name": "h"}},
        {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": tool("i")}},
        {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "f"}},
    )
    assert shown(tools=tools) == ["f"]
    assert shown(HELLO, turn("assistant", call("1")), found, tools=tools) == ["f", "g"]
    assert shown(HELLO, changes, tools=tools) == ["h", "i"]
    assert shown(tools=tools, tool_choice={"type": "tool", "name": "h"}) == ["f", "h"]
    assert shown(tools=[*tools, {"type": "tool_search_tool_bm25_20251119"}]) == ["f", "g", "h"]


def test_a_system_message_may_last_for_one_turn():
    def note(words):
        return turn("system", words, clear_at="next_user_message")

    messages = chat(HELLO, note("Old"), turn("assistant", "Hi"), HELLO, note("New")).messages
    assert [each.parts for each in messages if each.role == "system"] == [["New"]]


def test_what_claude_code_sends():
    cached = {"cache_control": {"type": "ephemeral"}}
    draft, ignored = drafted(
        HELLO,
        turn("system", text("# Environment") | cached),
        system=[text("x-anthropic-billing-header: cc_version=2.1;"), text("A") | cached, text("B")],
        metadata={"user_id": '{"session_id":"1"}'},
        thinking={"type": "adaptive", "display": "omitted"},
        context_management={"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
        output_config={"effort": "high"},
    )
    turns = [(each.role, *each.parts) for each in draft.prompts[0].messages]
    assert turns == [("system", "A\n\nB"), ("user", "Hello"), ("system", "# Environment")]
    assert (draft.metadata, ignored) == ({"user_id": '{"session_id":"1"}'}, [])


def test_what_is_left_out_is_named():
    past = turn(
        "assistant", {"type": "redacted_thinking", "data": "x"}, text("Hi") | {"citations": []}
    )
    draft, ignored = drafted(HELLO, past, HELLO, tools=[SEARCH], inference_geo="us")
    assert ignored == ["inference_geo", "tools.web_search", "messages[1].content[0]"]
    assert draft.prompts[0].tools is None


def test_no_job_goes_to_a_worker_that_would_not_report_its_stop_sequence():
    draft, _ = drafted()
    assert draft.min_version == expand(draft, {}).version == STOP_AND_USAGE_VERSION


def saying(*content):
    return {"messages": [turn("user", *content)]}


BLOCK = "messages[0].content[0]"
CITED = document(type="text", data="a") | {"citations": {"enabled": True}}


@pytest.mark.parametrize(
    ("fields", "param", "words"),
    [
        ({"max_tokens": None}, "max_tokens", "is required"),
        ({"stop": ["a"]}, "stop", "Use `stop_sequences`"),
        ({"temprature": 1}, "temprature", "Did you mean `temperature`"),
        ({"mcp_servers": [{}]}, "mcp_servers", "not supported"),
        ({"context_management": {"edits": [{}]}}, "context_management", "not supported"),
        ({"system": [{"type": "text"}]}, "system[0].text", "is required"),
        ({"messages": [{"role": "user"}]}, "messages[0].content", "is required"),
        ({"messages": [turn("assistant", "")]}, "messages", "no content"),
        ({"messages": [HELLO, turn("assistant", call("1"))]}, "messages", "no `tool_result`"),
        (saying(document(type="url")), f"{BLOCK}.source.url", "required"),
        (saying(CITED), f"{BLOCK}.citations", "not supported"),
        (
            saying({"type": "image", "source": {"type": "file"}}),
            f"{BLOCK}.source.file_id",
            "required",
        ),
        (saying(call("1")), f"{BLOCK}.type", "whose role is 'user'"),
        (saying({"type": "container_upload"}), BLOCK, "'container_upload' is not supported"),
        ({"tools": [tool("f"), tool("f")]}, "tools", "two tools"),
        ({"tools": [{"type": "function", "function": {}}]}, "tools[0]", "OpenAI's format"),
        ({"tools": [{"name": "f", "parameters": {}}]}, "tools[0].parameters", "`input_schema`"),
        ({"tools": [tool("f", input_schema={"type": "array"})]}, "tools", "`object`"),
        ({"tools": [SEARCH], "tool_choice": {"type": "any"}}, "tool_choice", "no custom tool"),
        (
            {"tools": [SEARCH], "tool_choice": {"type": "tool", "name": "web_search"}},
            "tool_choice",
            "radixq does not run",
        ),
    ],
)
def test_a_refusal_names_the_field_and_the_cause(fields, param, words):
    with pytest.raises(RequestError, match=words) as refusal:
        drafted(**fields)
    assert refusal.value.failure.param == param
