import agents
import openai
import pytest
from agents import Agent, ModelSettings, Runner


@pytest.fixture
async def client(server):
    async with openai.AsyncOpenAI(base_url=server.v1, api_key=server.key) as client:
        yield client


def agent_for(model, weather, **settings):
    one_call = {"tool_choice": "required", "parallel_tool_calls": False}
    settings = ModelSettings(temperature=0, max_tokens=60, **one_call, **settings)
    tools = [agents.function_tool(weather.tool, is_enabled=lambda *_: not weather.is_answered)]
    return Agent(name="forecaster", model=model, tools=tools, model_settings=settings)


async def text_of(run):
    events = [e.data async for e in run.stream_events() if e.type == "raw_response_event"]
    return [event.delta for event in events if event.type == "response.output_text.delta"]


@pytest.mark.parametrize("kind", [agents.OpenAIResponsesModel, agents.OpenAIChatCompletionsModel])
async def test_a_tool_call(server, client, weather, kind):
    agent = agent_for(kind(server.model, client), weather)
    weather.check(await text_of(Runner.run_streamed(agent, weather.question)))


async def test_reasoning_effort_truncation_and_a_session(server, client, weather):
    model = agents.OpenAIResponsesModel(server.model, client)
    reasoning = {"effort": "low", "summary": "auto"}
    agent = agent_for(model, weather, reasoning=reasoning, truncation="auto")
    session = agents.OpenAIConversationsSession(openai_client=client)
    old_turn = [{"role": "user", "content": weather.too_long}]
    await session.add_items([*old_turn, {"role": "assistant", "content": "I see."}])
    weather.check(await text_of(Runner.run_streamed(agent, weather.question, session=session)))
    kinds = [item["type"] for item in await session.get_items()]
    assert kinds[2:] == ["message", "function_call", "function_call_output", "message"]


async def test_a_conversation_that_the_server_keeps(server, client, weather):
    agent = agent_for(agents.OpenAIResponsesModel(server.model, client), weather)
    conversation = await client.conversations.create()
    run = Runner.run_streamed(agent, weather.question, conversation_id=conversation.id)
    weather.check(await text_of(run))
    items = client.conversations.items.list(conversation.id, order="asc")
    kinds = [item.type async for item in items]
    assert kinds == ["message", "function_call", "function_call_output", "message"]
