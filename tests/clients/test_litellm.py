import json
from functools import partial

import litellm
import pytest


@pytest.fixture(params=["openai", "hosted_vllm", "anthropic"])
def complete(request, server):
    return partial(
        litellm.completion,
        model=f"{request.param}/{server.model}",
        api_base=server.url if request.param == "anthropic" else server.v1,
        api_key=server.key,
        temperature=0,
        max_tokens=60,
    )


def test_a_tool_call(complete, weather):
    function = {"name": "get_temperature", "parameters": weather.schema}
    stream = partial(complete, tools=[{"type": "function", "function": function}], stream=True)
    messages = [{"role": "user", "content": weather.question}]
    chunks = list(stream(messages=messages, tool_choice="required", parallel_tool_calls=False))
    message = litellm.stream_chunk_builder(chunks).choices[0].message
    messages.append(message)
    for call in message.tool_calls:
        result = weather.tool(**json.loads(call.function.arguments))
        messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    chunks = stream(messages=messages, tool_choice="none")
    weather.check([chunk.choices[0].delta.content or "" for chunk in chunks])


def test_a_context_overflow_is_recognised(complete, weather):
    with pytest.raises(litellm.ContextWindowExceededError):
        complete(messages=[{"role": "user", "content": weather.too_long}])
