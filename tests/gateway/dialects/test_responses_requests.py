"""What agents put in a Responses request, what reaches the job, and what comes back."""

import json

import pytest
from fastapi import Request
from hypothesis import given
from hypothesis import strategies as st
from openai.types.responses import Response, ResponseItem, ResponseStreamEvent
from pydantic import TypeAdapter

from radixq_gateway.dialects.openai.responses.custom_input import InputReader
from radixq_gateway.dialects.openai.responses.messages import input_items
from radixq_gateway.dialects.openai.responses.request import RESPONSES, ResponsesRequest
from radixq_gateway.jobs.idempotency import read_idempotency
from radixq_gateway.jobs.resolver import expand
from radixq_gateway.translation.draft import FileSource, ImageSource
from radixq_gateway.translation.endpoint import JobInfo
from radixq_gateway.translation.parsing import validate
from radixq_shared.deltas import CallDelta, Delta
from radixq_shared.errors import RequestError
from radixq_shared.jobs import Choice, InputGrammar, Outcome, Status, ToolCall, Truncation
from radixq_shared.settings import RequestLimits

LS = {"type": "function", "name": "ls", "description": "List."}
GRAMMAR = {"type": "grammar", "syntax": "lark", "definition": 'start: "*** Begin" /.+/'}
PATCH = {"type": "custom", "name": "patch", "description": "Edit.", "format": GRAMMAR}
SEARCH = {"type": "web_search", "external_web_access": False}
MCP = {"type": "mcp", "server_label": "a", "authorization": "a secret"}
TOOLS = [
    {"type": "namespace", "name": "disk", "description": "Local.", "tools": [LS, PATCH]},
    SEARCH,
    {"type": "namespace", "name": "cloud", "description": "", "tools": [LS]},
    MCP,
]
TEXT = '*** Begin\n"é"\\ 😀'
CALLS = [
    ToolCall("call_1", "cloud__ls", "{}"),
    ToolCall("call_2", "disk__patch", json.dumps({"input": TEXT})),
]
OUTCOME = Outcome(Status.COMPLETED, [Choice("", [1], None, "stop", "Hm, so", CALLS)])
USER = {"role": "user", "content": "Hi"}
TRIGGER = {"type": "compaction_trigger"}


def parsed(**body):
    return validate(ResponsesRequest, {"model": "m", "input": "Hi", **body}, RequestLimits())


def draft_of(**body):
    return parsed(**body).request.draft()


def chat_of(**body):
    return expand(draft_of(**body), {}).chat


def job_of(**body):
    return JobInfo("resp_1", 0, "m", options=json.loads(json.dumps(draft_of(**body).options)))


def response_to(**body):
    response = RESPONSES.body(job_of(**body), OUTCOME)
    Response.model_validate(response)
    return response


def refusal_of(**body):
    with pytest.raises(RequestError) as caught:
        draft_of(**body)
    return caught.value.failure


def test_options_reach_the_job_and_come_back():
    options = {
        "reasoning": {"effort": "low", "summary": "auto"},
        "truncation": "auto",
        "max_tool_calls": 3,
        "prompt_cache_key": "k",
    }
    job = expand(draft_of(**options), {})
    assert (job.chat.reasoning_effort, job.truncation) == ("low", Truncation(drop="messages"))
    assert response_to(**options).items() >= options.items()
    plain = expand(draft_of(reasoning={"effort": None, "summary": None}), {})
    assert plain == expand(draft_of(), {})
    assert plain.version == 1


@pytest.mark.parametrize("strict", [True, False])
def test_a_format_is_as_strict_as_it_says(strict):
    text = {"format": {"type": "json_schema", "name": "a", "schema": {}, "strict": strict}}
    assert draft_of(text=text).constraint.strict is strict


@pytest.mark.parametrize("instructions", [None, "Use French."])
def test_verbosity_is_an_instruction_that_later_responses_do_not_inherit(instructions):
    draft = draft_of(text={"verbosity": "low"}, instructions=instructions)
    request = expand(draft, {})
    [said] = request.chat.messages[0].parts
    assert said.startswith(instructions or "")
    assert "short" in said
    assert [item["role"] for item in input_items(request, draft.options)] == ["user"]
    assert response_to(text={"verbosity": "low"})["text"]["verbosity"] == "low"


def test_nested_tools_are_offered_and_hosted_ones_are_named():
    tools = {tool.name: tool for tool in chat_of(tools=TOOLS).tools.tools}
    assert list(tools) == ["disk__ls", "disk__patch", "cloud__ls"]
    assert ["Local." in tool.description for tool in tools.values()] == [True, False, False]
    assert tools["disk__patch"].grammar == InputGrammar("lark", GRAMMAR["definition"])
    assert GRAMMAR["definition"] in tools["disk__patch"].description
    draft = draft_of(tools=TOOLS)
    assert draft.ignored == ["tools[1].web_search", "tools[3].mcp"]
    assert "a secret" not in str(draft)
    assert [tool["name"] for tool in response_to(tools=TOOLS)["tools"]] == ["disk", "cloud"]
    added = {"type": "additional_tools", "role": "developer", "tools": TOOLS}
    assert chat_of(input=[added, USER]) == chat_of(tools=TOOLS)


def allowing(*tools, mode="auto"):
    return {"type": "allowed_tools", "mode": mode, "tools": list(tools)}


@pytest.mark.parametrize(
    ("choice", "allowed", "required"),
    [
        ({"type": "custom", "name": "patch"}, ["disk__patch"], True),
        ({"type": "function", "name": "ls", "namespace": "cloud"}, ["cloud__ls"], True),
        (
            allowing(SEARCH, {"type": "namespace", "name": "disk"}),
            ["disk__ls", "disk__patch"],
            False,
        ),
        ("required", ["cloud__ls", "disk__ls", "disk__patch"], True),
    ],
)
def test_tool_choice(choice, allowed, required):
    use = chat_of(tools=TOOLS, tool_choice=choice).tools
    assert (use.allowed, use.required) == (allowed, required)
    echoed = response_to(tools=TOOLS, tool_choice=choice)["tool_choice"]
    assert chat_of(tools=TOOLS, tool_choice=echoed).tools == use


def test_a_choice_among_hosted_tools_leaves_none():
    assert chat_of(tools=TOOLS, tool_choice=allowing(SEARCH)).tools is None


@pytest.mark.parametrize(
    ("body", "param", "words"),
    [
        ({"tools": TOOLS, "tool_choice": {"type": "web_search"}}, "tool_choice", "'web_search'"),
        ({"tools": TOOLS, "tool_choice": allowing(MCP, mode="required")}, "tool_choice", "'mcp'"),
        ({"tools": [SEARCH], "tool_choice": "required"}, "tool_choice", "'web_search'"),
        ({"tools": TOOLS, "tool_choice": LS}, "tool_choice", "'ls'"),
        ({"tools": [{"type": "function", "function": LS}]}, "tools[0].function", "not supported"),
        ({"tools": [{"name": "ls"}]}, "tools[0]", "`type`"),
        ({"tools": [LS | {"type": "funtion"}]}, "tools[0].type", "'function'"),
        ({"tools": [PATCH | {"type": "Custom"}]}, "tools[0].type", "'custom'"),
        ({"input": [{"type": "poem"}]}, "input[0].type", "'poem'"),
        ({"input": [{"type": "compaction", "encrypted_content": "gAAA"}]}, "input[0]", "another"),
        ({"input": [TRIGGER, USER]}, "input[0]", "last"),
        ({"input": [TRIGGER], "conversation": "c"}, "conversation", "compacted"),
        ({"input": [USER | {"content": {"a": 1}}]}, "input[0].content", "a string or"),
        ({"input": [{"role": "user"}]}, "input[0].content", "required"),
        ({"input": [USER | {"content": [{"type": "gif"}]}]}, "input[0].content[0]", "'gif'"),
        (
            {"input": [USER | {"content": [{"type": "input_image"}]}]},
            "input[0].content[0]",
            "`file_id`",
        ),
        (
            {"input": [USER | {"content": [{"type": "input_file", "filename": "a"}]}]},
            "input[0].content[0]",
            "`file_url`",
        ),
        ({"reasoning": {"mode": "pro"}}, "reasoning.mode", "not supported"),
        ({"reasoning": {"efort": "low"}}, "reasoning.efort", "`effort`"),
    ],
)
def test_a_refusal_names_its_cause(body, param, words):
    failure = refusal_of(**body)
    assert failure.param == param
    assert words in failure.message


@pytest.mark.parametrize("reasoning", [{}, {"summary": "auto"}, {"generate_summary": "concise"}])
def test_a_stream_adds_up_to_the_output(reasoning):
    job = job_of(tools=TOOLS, reasoning=reasoning, include=["reasoning.encrypted_content"])
    deltas = [Delta(0, 0, [], "", reasoning=text) for text in ("Hm,", " so")]
    for index, call in enumerate(CALLS):
        pieces = [CallDelta(index, "", call.id, call.name, 0)]
        pieces += [CallDelta(index, character) for character in call.arguments]
        deltas += [Delta(0, 0, [], "", calls=[piece]) for piece in pieces]
    stream = RESPONSES.stream(job)
    sent = [*stream.start(), *(e for d in deltas for e in stream.advance(d))]
    events = [json.loads(e.partition(b"data: ")[2]) for e in (*sent, *stream.finish(OUTCOME))]
    TypeAdapter(list[ResponseStreamEvent]).validate_python(events)

    output = events[-1]["response"]["output"]
    assert [e["item"] for e in events if e["type"] == "response.output_item.done"] == output
    thought, listing, patch = output
    assert (listing["namespace"], listing["name"]) == ("cloud", "ls")
    assert (patch["type"], patch["namespace"], patch["input"]) == ("custom_tool_call", "disk", TEXT)
    assert [part["text"] for part in thought["summary" if reasoning else "content"]] == ["Hm, so"]

    def streamed(kind):
        return "".join(e["delta"] for e in events if e["type"] == f"response.{kind}.delta")

    assert streamed("custom_tool_call_input") == TEXT
    shown = streamed("reasoning_summary_text"), streamed("reasoning_text")
    assert shown == (("Hm, so", "") if reasoning else ("", "Hm, so"))


def test_a_compaction_holds_the_models_summary():
    body = {"input": [USER, TRIGGER], "tools": TOOLS, "text": {"format": {"type": "json_object"}}}
    chat = chat_of(**body)
    assert (chat.tools, draft_of(**body).constraint) == (None, None)
    assert chat.messages[-1].parts[0].startswith("Summarise")

    stream = RESPONSES.stream(job_of(**body))
    outcome = Outcome(Status.COMPLETED, [Choice(TEXT, [1], None, "stop", "Hm")])
    sent = [*stream.advance(Delta(0, 0, [1], TEXT, reasoning="Hm")), *stream.finish(outcome)]
    events = [json.loads(event.partition(b"data: ")[2]) for event in sent]
    _, done, end = TypeAdapter(list[ResponseStreamEvent]).validate_python(events)
    assert (end.response.output, done.item.type) == ([done.item], "compaction")
    [said] = chat_of(input=[done.item.to_dict()]).messages[0].parts
    assert said.endswith(TEXT)


@given(st.text(st.characters() | st.sampled_from('"\\u\ud83d\ude00')), st.integers(1, 9))
def test_custom_input_is_the_same_however_it_is_cut(text, size):
    arguments, reader = json.dumps({"input": text}, indent=1), InputReader()
    pieces = [reader.read(arguments[i : i + size]) for i in range(0, len(arguments), size)]
    assert "".join(pieces) == text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def test_past_calls_are_what_the_model_wrote():
    results = [
        {"type": "function_call_output", "call_id": "call_1", "output": "a.py"},
        {"type": "custom_tool_call_output", "call_id": "call_2", "output": "Done."},
    ]
    body = {"tools": TOOLS, "input": [USER, *response_to(tools=TOOLS)["output"], *results]}
    assert parsed(**body).ignored == []
    draft = draft_of(**body)
    request = expand(draft, {})
    _, reply, *answers = request.chat.messages
    said = [(call.name, json.loads(call.arguments)) for call in reply.tool_calls]
    assert said == [("cloud__ls", {}), ("disk__patch", {"input": TEXT})]
    assert [answer.tool_call_id for answer in answers] == ["call_1", "call_2"]

    listed = [item | {"id": "a"} for item in input_items(request, draft.options)]
    TypeAdapter(list[ResponseItem]).validate_python(listed)
    assert [item["type"] for item in listed[1:]] == [item["type"] for item in body["input"][1:]]
    assert chat_of(tools=TOOLS, input=listed) == request.chat


def test_past_reasoning_may_be_only_its_encrypted_content():
    thought = response_to(include=["reasoning.encrypted_content"])["output"][0]
    item = {"type": "reasoning", "summary": [], "content": None}
    ours = item | {"encrypted_content": thought["encrypted_content"]}
    assert chat_of(input=[USER, ours]).messages[1].reasoning == "Hm, so"
    foreign = [USER, item | {"encrypted_content": "gAAAAAB"}, USER]
    assert chat_of(input=foreign) == chat_of(input=[USER, USER])
    assert draft_of(input=foreign).ignored == ["input[1].encrypted_content"]


async def test_a_request_that_is_repeated_across_an_upgrade_has_the_same_digest():
    body = parsed(input=[{"type": "message", "id": "msg_1", "role": "assistant", "content": "a"}])
    request = Request({"type": "http", "path": "p", "headers": [(b"idempotency-key", b"1")]})
    assert (await read_idempotency(request, body.request)).request.startswith("a44ea1b2")


def test_past_items_of_hosted_tools_are_left_out_and_named():
    search = {"type": "web_search_call", "id": "ws_1", "action": {"type": "search"}}
    reply = {"role": "assistant", "content": "Sunny.", "phase": "final_answer"}
    assert chat_of(input=[USER, search, reply]) == chat_of(input=[USER, reply])
    assert draft_of(input=[USER, search, reply]).ignored == ["input[1].web_search_call"]


def test_a_tools_output_may_have_images_and_files():
    output = [
        {"type": "input_image", "image_url": "data:,"},
        {"type": "input_image", "file_id": "file-1", "detail": "low"},
        {"type": "input_file", "file_data": "aGk=", "filename": "a.txt"},
    ]
    draft = draft_of(input=[{"type": "function_call_output", "call_id": "1", "output": output}])
    by_url, by_id, file = draft.sources
    assert (type(by_url), by_url.param) == (ImageSource, "input[0].output[0]")
    assert (by_id.id, by_id.detail, by_id.must_be_image) == ("file-1", "low", True)
    assert (type(file), file.data) == (FileSource, "aGk=")
