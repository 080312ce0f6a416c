"""What travels through the broker: MessagePack, as `[version, message]`."""

from typing import Any, cast

import msgspec
from msgspec import Struct

from radixq_shared.deltas import Delta
from radixq_shared.jobs import Outcome

VERSION = 1


class Work(Struct, frozen=True, tag="work"):
    """Gateway to any worker. Only the message with the row's current `dispatch` can claim it."""

    job_id: str
    dispatch: int


class Cancel(Struct, frozen=True, tag="cancel"):
    """Gateway to a job's worker. It only hurries what the next heartbeat would find in SQL."""

    job_id: str


class FlushCaches(Struct, frozen=True, tag="flush"):
    """To a worker: forget the prefixes and image features that no running job needs."""


class Resend(Struct, frozen=True, tag="resend"):
    """Gateway to a job's worker: some of its stream was lost."""

    job_id: str
    offsets: dict[int, int]  # how many tokens of each choice have arrived


Notice = Cancel | FlushCaches | Resend


class Progress(Struct, frozen=True, array_like=True, tag="progress"):
    job_id: str
    attempt: int
    delta: Delta


class Resuming(Struct, frozen=True, array_like=True, tag="resuming"):
    """A later attempt asks the gateway to stop listening to earlier ones and write a checkpoint."""

    job_id: str
    attempt: int


class Resumed(Struct, frozen=True, array_like=True, tag="resumed"):
    """The attempt goes on after this many deltas: none, if no checkpoint came in time."""

    job_id: str
    attempt: int
    position: int


class Checkpointed(Struct, frozen=True, array_like=True, tag="checkpointed"):
    """A checkpoint is committed. Its deltas come along if they are small."""

    job_id: str
    position: int  # how many of the job's deltas come before these
    deltas: list[Delta]


class Ended(Struct, frozen=True, array_like=True, tag="ended"):
    """The outcome is committed. It comes along if it is small, and is in SQL in any case."""

    job_id: str
    outcome: Outcome | None = None


Event = Progress | Resuming | Resumed | Checkpointed | Ended


class Events(Struct, frozen=True, tag="events"):
    """Worker to gateway: all that one engine step produced for that gateway's jobs."""

    events: list[Event]


class Piece(Struct, frozen=True, tag="piece"):
    """A part of a call's question, or of its answer. See `broker/calls.py`."""

    call_id: str
    sender: str
    size: int  # of all the parts together
    offset: int
    data: bytes


class Working(Struct, frozen=True, tag="working"):
    """The call's answer will come."""

    call_id: str


class Busy(Struct, frozen=True, tag="busy"):
    """The call has been turned away."""

    call_id: str


CallMessage = Piece | Working | Busy


class MalformedMessage(Exception):
    """Not the expected message, or one from a release that this one cannot read."""


def encode(message: Work | Notice | Events | CallMessage) -> bytes:
    return msgspec.msgpack.encode((VERSION, message))


def decode_work(data: bytes) -> Work:
    return cast(Work, _decode(data, Work))


def decode_notice(data: bytes) -> Notice:
    return cast(Notice, _decode(data, Notice))


def decode_events(data: bytes) -> Events:
    return cast(Events, _decode(data, Events))


def decode_call(data: bytes) -> CallMessage:
    return cast(CallMessage, _decode(data, CallMessage))


def _decode(data: bytes, kind: Any) -> object:
    try:
        version, body = msgspec.msgpack.decode(data, type=tuple[int, msgspec.Raw])
        if version != VERSION:
            raise MalformedMessage(f"unknown message version {version}")
        return msgspec.msgpack.decode(body, type=kind)
    except (ValueError, RecursionError) as error:
        raise MalformedMessage(str(error)) from error
