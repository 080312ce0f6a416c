import json
from functools import partial

import openai
import pytest


@pytest.fixture
def client(server):
    return openai.OpenAI(base_url=server.v1, api_key=server.key)


def test_chat(server, client, weather):
    function = {"name": "get_temperature", "parameters": weather.schema}
    options = {"model": server.model, "temperature": 0, "max_tokens": 60}
    options["tools"] = [{"type": "function", "function": function | {"strict": True}}]
    messages = [{"role": "user", "content": weather.question}]
    stream = partial(client.chat.completions.stream, parallel_tool_calls=False)
    with stream(messages=messages, tool_choice="required", **options) as events:
        message = events.get_final_completion().choices[0].message
    messages.append(message)
    for call in message.tool_calls:
        result = weather.tool(**call.function.parsed_arguments)
        messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    with stream(messages=messages, tool_choice="none", **options) as events:
        weather.check([event.delta for event in events if event.type == "content.delta"])


def test_responses(server, client, weather):
    tool = {"type": "function", "name": "get_temperature", "parameters": weather.schema}
    options = {"model": server.model, "temperature": 0, "max_output_tokens": 60, "tools": [tool]}
    stream = partial(client.responses.stream, parallel_tool_calls=False)
    with stream(input=weather.question, tool_choice="required", **options) as events:
        first = events.get_final_response()
    results = [
        {
            "type": "function_call_output",
            "call_id": call.call_id,
            "output": weather.tool(**json.loads(call.arguments)),
        }
        for call in first.output
    ]
    with stream(
        input=results, previous_response_id=first.id, tool_choice="none", **options
    ) as events:
        weather.check([e.delta for e in events if e.type == "response.output_text.delta"])


def test_a_prefill_is_continued(server, client):
    messages = [
        {"role": "user", "content": "Name the capital of France."},
        {"role": "assistant", "content": "The capital of France is"},
    ]
    answer = client.chat.completions.create(
        model=server.model,
        messages=messages,
        temperature=0,
        max_tokens=4,
        extra_body={"continue_final_message": True, "add_generation_prompt": False},
    )
    assert answer.choices[0].message.content.startswith(" Paris")
