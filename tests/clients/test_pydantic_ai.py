from decimal import Decimal

import pytest
from pydantic import BaseModel
from pydantic_ai import Agent, NativeOutput
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

SETTINGS = {"max_tokens": 60}


def model_of(kind, server):
    if kind is AnthropicModel:
        provider = AnthropicProvider(base_url=server.url, api_key=server.key)
    else:
        provider = OpenAIProvider(base_url=server.v1, api_key=server.key)
    return kind(server.model, provider=provider)


@pytest.mark.parametrize("kind", [OpenAIChatModel, OpenAIResponsesModel, AnthropicModel])
async def test_a_tool_call(server, weather, kind):
    def settings(_):
        choice = "none" if weather.is_answered else "required"
        return SETTINGS | {"tool_choice": choice, "parallel_tool_calls": False}

    agent = Agent(model_of(kind, server), tools=[weather.tool], model_settings=settings)
    async with agent.run_stream(weather.question) as run:
        weather.check([text async for text in run.stream_text(delta=True, debounce_by=None)])


class Price(BaseModel):
    euros: Decimal  # its schema has a look-ahead


@pytest.mark.parametrize("kind", [OpenAIChatModel, OpenAIResponsesModel])
async def test_structured_output(server, kind):
    agent = Agent(model_of(kind, server), output_type=NativeOutput(Price), model_settings=SETTINGS)
    result = await agent.run("The book costs 12 euros. Give its price as JSON.")
    assert result.output == Price(euros=12)
