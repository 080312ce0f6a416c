"""Streams with an Idempotency-Key, which resume with Last-Event-ID, in every API that streams."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple
from zlib import crc32

from benchmarks.traffic.chats import CHAT, chat_body
from benchmarks.traffic.client import LOST_CONNECTION, Client, Ended, Event, Json, fail
from benchmarks.traffic.records import Cause, Fate, Interruption, Record, SeenEvent
from benchmarks.traffic.responses import RESPONSES, response_body

HANG_UP_CHANCE = 0.01  # after each event
RETRY_SECONDS = 0.3


class _Api(NamedTuple):
    path: str
    body: Callable[[Client, Record, bool], Json]  # with logprobs, or without
    take: Callable[[Record, Json], None]  # adds an event to the record


async def resumable_stream(client: Client) -> Record:
    """It is read to its end over as many connections as it takes, and then replayed whole."""
    api = client.random.choice(_APIS)
    async with client.recording(f"resumable {api.path}") as record:
        wants_logprobs = client.random.random() < 0.5
        record.logprobs = {} if wants_logprobs else None
        body = api.body(client, record, wants_logprobs) | {"stream": True}
        while not await _read_on(client, record, api, body):  # noqa: ASYNC110
            await asyncio.sleep(RETRY_SECONDS)
        record.replay = await _replay(client, record, api.path, body)
        record.fate, record.error = Fate.ANSWERED, None
    return record


async def _read_on(client: Client, record: Record, api: _Api, body: Json) -> bool:
    """Make one connection, and return whether the stream ended on it."""
    headers, first = {"idempotency-key": record.tag}, len(record.events)
    if record.events:
        headers["last-event-id"] = record.events[-1].id
    try:
        async with client.stream(record, "POST", api.path, json=body, headers=headers) as events:
            async for event in events:
                record.is_receiving = True
                record.events.append(_seen(record, event))
                api.take(record, event.data)
                if client.random.random() < HANG_UP_CHANCE:
                    break
            else:
                return True
        cause = Cause.HANG_UP
    except LOST_CONNECTION:
        cause = Cause.LOST_CONNECTION
    except Ended:
        if record.error == "shutting_down":
            cause = Cause.SHUTDOWN
        elif record.fate == Fate.REFUSED and record.interruptions:
            return False  # the job may exist, so this client does not give up
        else:
            raise
    finally:
        record.is_receiving = False
    received = range(first, len(record.events))
    record.interruptions.append(Interruption(cause, str(record.gateway), received))
    return False


async def _replay(client: Client, record: Record, path: str, body: Json) -> list[SeenEvent]:
    headers = {"idempotency-key": record.tag}
    while True:
        try:
            async with client.stream(record, "POST", path, json=body, headers=headers) as events:
                return [_seen(record, event) async for event in events]
        except (*LOST_CONNECTION, Ended):
            if record.fate == Fate.FAILED:
                raise
        await asyncio.sleep(RETRY_SECONDS)


def _seen(record: Record, event: Event) -> SeenEvent:
    if event.id is None:
        fail(record, {"code": "an event without an id"})
    return SeenEvent(event.id, crc32(event.raw))


def _add(record: Record, choice: int, text: str | None, logprobs: list[float]) -> None:
    record.texts[choice] += text or ""
    if record.logprobs is not None:
        record.logprobs.setdefault(choice, []).extend(logprobs)


def _chat_body(client: Client, record: Record, logprobs: bool) -> Json:
    return chat_body(client, record) | {"logprobs": logprobs}


def _take_chat(record: Record, chunk: Json) -> None:
    record.job_id = chunk["id"]
    for choice in chunk["choices"]:
        entries = (choice.get("logprobs") or {}).get("content") or []
        _add(record, choice["index"], choice["delta"].get("content"), _values(entries))


def _completion_body(client: Client, record: Record, logprobs: bool) -> Json:
    body = {"model": client.model, "prompt": record.tag, "max_tokens": record.max_tokens}
    return body | {"n": client.random.randint(1, 3), "logprobs": 0 if logprobs else None}


def _take_completion(record: Record, chunk: Json) -> None:
    record.job_id = chunk["id"]
    for choice in chunk["choices"]:
        logprobs = (choice["logprobs"] or {}).get("token_logprobs", [])
        _add(record, choice["index"], choice["text"], logprobs)


def _response_body(client: Client, record: Record, logprobs: bool) -> Json:
    return response_body(client, record) | {
        "background": client.random.random() < 0.3,
        "include": ["message.output_text.logprobs"] if logprobs else [],
    }


def _take_response(record: Record, event: Json) -> None:
    record.job_id = record.job_id or event["response"]["id"]
    if event["sequence_number"] != len(record.events) - 1:
        fail(record, {"code": "a sequence number out of order"})
    if event["type"] == "response.output_text.delta":
        _add(record, 0, event["delta"], _values(event["logprobs"]))


def _generate_body(client: Client, record: Record, logprobs: bool) -> Json:
    sampling = {"max_new_tokens": record.max_tokens, "n": client.random.randint(1, 3)}
    body = {"model": client.model, "text": record.tag, "sampling_params": sampling}
    return body | {"return_logprob": logprobs, "logprob_start_len": -1}


def _take_generated(record: Record, event: Json) -> None:
    """Each event has all of a choice's text so far, and the last has all of its logprobs."""
    meta, so_far = event["meta_info"], record.texts[event["index"]]
    record.job_id = meta["id"]
    if not event["text"].startswith(so_far):
        fail(record, {"code": "text that was taken back"})
    logprobs = [logprob for logprob, *_ in meta.get("output_token_logprobs", [])]
    _add(record, event["index"], event["text"].removeprefix(so_far), logprobs)


def _values(entries: list[Json]) -> list[float]:
    return [entry["logprob"] for entry in entries]


_APIS = (
    _Api(CHAT, _chat_body, _take_chat),
    _Api("/v1/completions", _completion_body, _take_completion),
    _Api(RESPONSES, _response_body, _take_response),
    _Api("/generate", _generate_body, _take_generated),
)
