"""Streams with an Idempotency-Key, in every dialect, resumed on another gateway."""

from itertools import islice
from uuid import uuid4

import pytest

from tests.support.schemas import closed
from tests.support.sse import chat_texts, parse_events, read_events

pytestmark = pytest.mark.slow

HELLO = [{"role": "user", "content": "Hello"}]
TOOL = {"name": "f", "parameters": closed(a={"type": "string", "minLength": 40, "maxLength": 60})}
LONG = {"max_tokens": 60, "ignore_eos": True}
REQUESTS = {
    "chat": ("/v1/chat/completions", {"messages": HELLO, "n": 3, "logprobs": True, **LONG}),
    "chat calls": (
        "/v1/chat/completions",
        {"messages": HELLO, "n": 2, "tool_choice": "required", "parallel_tool_calls": False}
        | {"tools": [{"type": "function", "function": TOOL}]}
        | {"stream_options": {"include_usage": True}},
    ),
    "completions": (
        "/v1/completions",
        {"prompt": ["Once", "Twice"], "n": 2, "echo": True, "logprobs": 2, **LONG},
    ),
    "responses": (
        "/v1/responses",
        {"input": "Hello", "top_logprobs": 2, "max_output_tokens": 60, "ignore_eos": True},
    ),
    "responses calls": (
        "/v1/responses",
        {"input": "Hello", "tools": [{"type": "function", **TOOL}], "tool_choice": "required"}
        | {"parallel_tool_calls": False},
    ),
    "background": (
        "/v1/responses",
        {"input": "Hello", "background": True, "max_output_tokens": 60, "ignore_eos": True},
    ),
    "messages": ("/v1/messages", {"messages": HELLO, **LONG}),
    "messages calls": (
        "/v1/messages",
        {"messages": HELLO, "max_tokens": 200, "tool_choice": {"type": "tool", "name": "f"}}
        | {"tools": [{"name": "f", "input_schema": TOOL["parameters"], "strict": True}]},
    ),
    "generate": (
        "/generate",
        {"text": "Once", "return_logprob": True}
        | {"sampling_params": {"n": 2, "max_new_tokens": 60, "ignore_eos": True}},
    ),
    "not stored": ("/v1/chat/completions", {"messages": HELLO, "store": False, **LONG}),
}


class Request:
    def __init__(self, server, kind, **changes):
        self.path, body = REQUESTS[kind]
        self.body = body | {"model": server.model, "stream": True} | changes
        self.key = uuid4().hex

    def headers(self, after):
        return {"Idempotency-Key": self.key} | ({"Last-Event-ID": after} if after else {})

    def send(self, server, after=None):
        return server.http.post(self.path, json=self.body, headers=self.headers(after))

    def read(self, server, after=None, count=None):
        """Hang up after `count` events."""
        with server.http.stream(
            "POST", self.path, json=self.body, headers=self.headers(after)
        ) as r:
            return list(islice(read_events(r), count))


@pytest.mark.parametrize("kind", REQUESTS)
def test_a_stream_goes_on_from_any_event(guarded, kind):
    request, gateways = Request(guarded, kind), [guarded, guarded.elsewhere]
    joined = request.read(guarded, count=1)
    while more := request.read(gateways[len(joined) % 2], joined[-1].id, count=len(joined) + 1):
        joined += more
    assert len({event.id for event in joined} - {None}) == len(joined) > 20
    assert joined == request.read(guarded.elsewhere)
    for cut in (1, 2, len(joined) - 2, len(joined) - 1):
        assert request.read(guarded, joined[cut - 1].id) == joined[cut:]


def test_what_was_resumed_is_what_is_stored(guarded):
    request = Request(guarded, "chat", max_tokens=200)
    events = request.read(guarded, count=10)
    events += request.read(guarded.elsewhere, events[-1].id)
    stored = guarded.http.get(f"/v1/chat/completions/{events[0].data['id']}").json()["choices"]
    assert chat_texts(events) == [choice["message"]["content"] for choice in stored]
    choices = [event.data["choices"][0] for event in events[:-1]]
    for whole in stored:
        own = [each["logprobs"] for each in choices if each["index"] == whole["index"]]
        entries = [entry for logprobs in own if logprobs for entry in logprobs["content"]]
        assert (entries, len(entries)) == (whole["logprobs"]["content"], 200)


def test_a_background_response_resumes_by_its_id_too(guarded):
    events = Request(guarded, "background").read(guarded)
    path = f"/v1/responses/{events[0].data['response']['id']}?stream=true&starting_after=2"
    assert parse_events(guarded.http.get(path).content) == events[3:]
    reconnected = guarded.http.get(path, headers={"Last-Event-ID": events[7].id})
    assert parse_events(reconnected.content) == events[8:]


def test_a_stream_that_cannot_be_resumed_has_only_data_lines(guarded):
    """Load generators take each line that is not empty for JSON."""
    request = Request(guarded, "chat")
    lines = guarded.http.post(request.path, json=request.body).content.split(b"\n")
    assert {line[:6] for line in lines} == {b"data: ", b""}


def test_an_id_that_does_not_fit_is_refused_and_starts_no_job(guarded):
    server = guarded.with_new_key()
    request, other, plain = (Request(server, "chat", stream=each) for each in (True, True, False))
    known, foreign = request.read(server)[5].id, other.read(server)[5].id
    plain.send(server).raise_for_status()
    without_key = server.http.post(
        request.path, json=request.body, headers={"Last-Event-ID": known}
    )
    for response, status, code in [
        (request.send(server, foreign), 400, "event_not_found"),
        (request.send(server, f"99{known}"), 400, "event_not_found"),
        (request.send(server, "five"), 400, "invalid_value"),
        (plain.send(server, known), 400, "invalid_value"),
        (without_key, 400, "invalid_value"),
        (Request(server, "chat").send(server, known), 404, "stream_not_found"),
        (request.send(guarded, known), 404, "stream_not_found"),  # another tenant
    ]:
        assert (response.status_code, response.json()["error"]["code"]) == (status, code)
        assert "Last-Event-ID" in response.json()["error"]["message"]
    assert len(server.http.get("/v1/jobs").json()["data"]) == 3
