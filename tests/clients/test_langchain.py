from functools import reduce
from operator import add

import pytest
from langchain_anthropic import ChatAnthropic
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI


@pytest.fixture(params=["chat", "responses", "anthropic"])
def model(request, server):
    options = {"model": server.model, "api_key": server.key, "temperature": 0, "max_tokens": 60}
    if request.param == "anthropic":
        return ChatAnthropic(base_url=server.url, **options)
    return ChatOpenAI(base_url=server.v1, use_responses_api=request.param == "responses", **options)


def test_a_tool_call(model, weather):
    function, messages = tool(weather.tool), [HumanMessage(weather.question)]
    calling = model.bind_tools([function], tool_choice="any", parallel_tool_calls=False)
    first = reduce(add, calling.stream(messages))
    messages += [first, *map(function.invoke, first.tool_calls)]
    weather.check([chunk.text for chunk in model.stream(messages)])


def test_a_context_overflow_is_recognised(model, weather):
    with pytest.raises(ContextOverflowError):
        model.invoke(weather.too_long)
