"""A day's requests, sent on time whatever became of the earlier ones, and never repeated."""

import asyncio
import random
import time
from dataclasses import dataclass
from typing import NamedTuple

import openai

from benchmarks.stand_in.language import is_whole

ANSWER_TOKENS = 20
TRICKLE_SECONDS = 4
BURST_SECONDS = 10
BURST_REQUESTS = 30


class Period(NamedTuple):
    name: str
    hours: int
    rate: float = 0  # of requests at random times, a second
    every: float = 0  # seconds between regular arrivals
    at_once: int = 1  # requests in each of those

    def arrivals(self, seconds: float, chance: random.Random) -> list[float]:
        if self.every:
            return [self.every * n for n in range(int(seconds / self.every))] * self.at_once
        return [chance.uniform(0, seconds) for _ in range(round(self.rate * seconds))]


DAY = (
    Period("night", 1),
    Period("trickle", 5, every=TRICKLE_SECONDS),
    Period("morning", 3, rate=2.5),
    Period("peak", 4, rate=5),
    Period("afternoon", 3, rate=1),
    Period("bursts", 4, every=BURST_SECONDS, at_once=BURST_REQUESTS),
    Period("evening", 4),
)


@dataclass(frozen=True)
class Result:
    sent_at: float
    seconds: float
    error: str | None


async def play(
    clients: list[openai.AsyncOpenAI], model: str, start: float, hour: float
) -> list[Result]:
    chance, times = random.Random(0), []
    for period in DAY:
        times += [start + at for at in period.arrivals(period.hours * hour, chance)]
        start += period.hours * hour
    requests = []
    for at in sorted(times):
        await asyncio.sleep(at - time.monotonic())
        request = ask(chance.choice(clients), model, stream=chance.random() < 0.5)
        requests.append(asyncio.create_task(request))
    await asyncio.sleep(start - time.monotonic())
    return await asyncio.gather(*requests)


async def ask(client: openai.AsyncOpenAI, model: str, stream: bool = False) -> Result:
    sent_at, error = time.monotonic(), None
    try:
        answer = await _answer(client, model, stream)
        if len(answer) != ANSWER_TOKENS or not is_whole(answer):
            error = f"a broken answer: {answer!r}"
    except openai.OpenAIError as failure:
        error = repr(failure)
    return Result(sent_at, time.monotonic() - sent_at, error)


async def _answer(client: openai.AsyncOpenAI, model: str, stream: bool) -> str:
    create = client.chat.completions.create
    hello: openai.types.chat.ChatCompletionMessageParam = {"role": "user", "content": "Hello"}
    if not stream:
        whole = await create(model=model, messages=[hello], max_tokens=ANSWER_TOKENS)
        return whole.choices[0].message.content or ""
    chunks = await create(model=model, messages=[hello], max_tokens=ANSWER_TOKENS, stream=True)
    return "".join([each.delta.content or "" async for chunk in chunks for each in chunk.choices])
