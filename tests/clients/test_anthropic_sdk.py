import anthropic
import pytest

ONE_CALL = {"type": "any", "disable_parallel_tool_use": True}
NO_CALL = {"type": "none"}


@pytest.fixture
def client(server):
    return anthropic.Anthropic(base_url=server.url, api_key=server.key)


def test_a_tool_call(server, client, weather):
    tool = {"name": "get_temperature", "input_schema": weather.schema}
    options = {"model": server.model, "max_tokens": 60, "tools": [tool]}
    messages = [{"role": "user", "content": weather.question}]
    with client.messages.stream(messages=messages, tool_choice=ONE_CALL, **options) as stream:
        first = stream.get_final_message()
    assert first.stop_reason == "tool_use"
    results = [
        {"type": "tool_result", "tool_use_id": call.id, "content": weather.tool(**call.input)}
        for call in first.content
    ]
    messages += [{"role": "assistant", "content": first.content}]
    messages += [{"role": "user", "content": results}]
    with client.messages.stream(messages=messages, tool_choice=NO_CALL, **options) as stream:
        weather.check(list(stream.text_stream))
        usage = stream.get_final_message().usage
    count = client.messages.count_tokens(
        model=server.model, messages=messages, tools=[tool], tool_choice=NO_CALL
    )
    assert usage.cache_read_input_tokens > 0
    assert usage.input_tokens + usage.cache_read_input_tokens == count.input_tokens


def test_a_wrong_key(server):
    with pytest.raises(anthropic.AuthenticationError):
        anthropic.Anthropic(base_url=server.url, api_key="wrong").messages.count_tokens(
            model=server.model, messages=[{"role": "user", "content": "Hi"}]
        )
