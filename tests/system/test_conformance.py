"""What a real worker produces, token by token, also fits /openapi.json exactly."""

from tests.support.conformance import Conformance

FUNCTION = {"name": "f", "parameters": {"properties": {"a": {"type": "boolean"}}}}
HELLO = [{"role": "user", "content": "Hello"}]
REQUESTS = [
    ("/v1/chat/completions", {"messages": HELLO, "logprobs": True, "top_logprobs": 2, "n": 2}),
    (
        "/v1/chat/completions",
        {
            "messages": HELLO,
            "tools": [{"type": "function", "function": FUNCTION}],
            "tool_choice": "required",
        },
    ),
    ("/v1/completions", {"prompt": "Hello", "echo": True, "logprobs": 2}),
    ("/v1/responses", {"input": "Hello", "top_logprobs": 2}),
    (
        "/v1/responses",
        {"input": "Hello", "tools": [{"type": "function", **FUNCTION}], "tool_choice": "required"},
    ),
    ("/v1/messages", {"messages": HELLO, "stop_sequences": ["a"]}),
    ("/generate", {"text": "Hello", "return_logprob": True, "top_logprobs_num": 2}),
]
LENGTHS = {
    "/v1/chat/completions": {"max_tokens": 60},
    "/v1/completions": {"max_tokens": 8},
    "/v1/responses": {"max_output_tokens": 60},
    "/v1/messages": {"max_tokens": 60},
    "/generate": {"sampling_params": {"max_new_tokens": 8}},
}


def test_answers_and_streams(server):
    conformance = Conformance(server.http.get("/openapi.json").json())
    for path, fields in REQUESTS:
        for stream in (False, True):
            body = {"model": server.model, "stream": stream, **fields, **LENGTHS[path]}
            answer = conformance.check(server.http.post(path, json=body).raise_for_status())
            assert "tools" not in fields or "arguments" in str(answer)
