"""The Responses API: background responses, and conversations by `previous_response_id`."""

import asyncio
from contextlib import suppress

from benchmarks.traffic.client import LOST_CONNECTION, Client, Ended, Json, fail
from benchmarks.traffic.records import Fate, Record

RESPONSES = "/v1/responses"
HANG_UP_CHANCE = 0.05  # after each piece of text
_ENDED = ("completed", "incomplete")


async def background_stream(client: Client) -> Record:
    """If it is cut off or hangs up, it continues at any gateway with `starting_after`."""
    async with client.recording("background stream") as record:
        body, seen = response_body(client, record) | {"background": True, "stream": True}, -1
        stream = client.stream(record, "POST", RESPONSES, json=body)
        while True:
            with suppress(*LOST_CONNECTION, Ended):
                async with stream as events:
                    async for _, event, _ in events:
                        record.job_id = record.job_id or event["response"]["id"]
                        seen = event["sequence_number"]
                        if event["type"] == "response.output_text.delta":
                            record.texts[0] += event["delta"]
                            if client.random.random() < HANG_UP_CHANCE:
                                break
                        elif event["type"].removeprefix("response.") in _ENDED:
                            record.fate, record.error = Fate.ANSWERED, None
            if not record.job_id or record.fate in (Fate.ANSWERED, Fate.FAILED):
                break
            await asyncio.sleep(0.5)
            path = f"{RESPONSES}/{record.job_id}?stream=true&starting_after={seen}"
            stream = client.stream(record, "GET", path)
    return record


async def turn(client: Client, previous: Record | None) -> Record:
    """The next turn of a conversation. Some turns run in the background, and are polled."""
    async with client.recording("turn") as record:
        record.previous = previous
        body = response_body(client, record) | {
            "instructions": instructions(record),
            "previous_response_id": previous and previous.job_id,
            "background": client.random.random() < 0.3,
        }
        response = await client.post(record, RESPONSES, json=body)
        record.job_id, record.fate = response["id"], Fate.ACCEPTED
        while response["status"] in ("queued", "in_progress"):
            await asyncio.sleep(0.2)
            response = (await client.get(record, f"{RESPONSES}/{record.job_id}")).json()
        if response["status"] not in _ENDED:
            fail(record, response["error"] or {"code": response["status"]})
        record.texts[0] = response["output"][0]["content"][0]["text"]
        record.fate, record.prompt_tokens = Fate.ANSWERED, response["usage"]["input_tokens"]
    return record


def response_body(client: Client, record: Record) -> Json:
    return {"model": client.model, "input": record.tag, "max_output_tokens": record.max_tokens}


def instructions(record: Record) -> str:
    """They apply to their own turn only."""
    return f"Write {record.max_tokens} letters."


def expected_messages(record: Record) -> list[tuple[str, str]]:
    """The role and the text of each message that the model should be given for a turn."""
    newest_first, earlier = [("user", record.tag)], record.previous
    while earlier:
        newest_first += [("assistant", earlier.texts[0]), ("user", earlier.tag)]
        earlier = earlier.previous
    return [("system", instructions(record)), *reversed(newest_first)]
