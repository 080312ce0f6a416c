"""Streaming, tools and structured output in LangChain: python langchain_chat.py URL MODEL"""

import sys
from typing import Literal

from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from pydantic import BaseModel


@tool
def get_weather(city: Literal["Paris", "Rome", "Tokyo"]) -> str:
    """Today's weather in a city."""
    return f"It is sunny in {city}."


class Person(BaseModel):
    name: str
    age: int


url, model = sys.argv[1:]
chat = ChatOpenAI(base_url=f"{url}/v1", api_key="none", model=model, temperature=0, max_tokens=60)

print([chunk.content for chunk in chat.stream("What is the capital of France?")])

question = HumanMessage("What is the weather in Rome?")
reply = chat.bind_tools([get_weather], tool_choice="get_weather").invoke([question])
print(reply.tool_calls)
results = [get_weather.invoke(call) for call in reply.tool_calls]
print(chat.invoke([question, reply, *results]).content)

for method in ("json_schema", "function_calling"):
    print(repr(chat.with_structured_output(Person, method=method).invoke("Ada is 36 years old.")))
