"""How a job's request is stored: whole, or without the history that it shares with other jobs.

Callers give and get whole requests. Only this module knows that some are stored in two parts.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from msgspec import Struct, json, structs
from sqlalchemy import Connection, bindparam, select

from radixq_shared.jobs import JobRequest, Message
from radixq_shared.store.jobs import turns
from radixq_shared.store.jobs.turns import Turn
from radixq_shared.store.schema import job_contents, jobs
from radixq_shared.store.sql import codec

_READ = (
    select(job_contents.c.request, jobs.c.history_id)
    .join_from(jobs, job_contents)
    .where(jobs.c.id == bindparam("job"))
)


@dataclass(frozen=True)
class History:
    """The messages of a new request that come from earlier jobs."""

    last_turn: Turn
    start: int  # their position among the request's messages
    length: int


@dataclass(frozen=True)
class SplitRequest:
    """What a job's own rows hold of its request."""

    encoded: bytes  # as a `str`, one emoji would make it four times as large
    without_history: JobRequest
    files: Mapping[str, bytes]  # the images of `without_history`
    history_id: str | None = None


@dataclass(frozen=True)
class StoredRequest:
    with_history: JobRequest
    history_id: str | None = None
    history_length: int = 0  # in messages


class _Continued(Struct, frozen=True):
    """The stored form of a request that shares its history.

    It is not a `JobRequest` with another field, because older releases ignore unknown fields.
    They cannot decode this form, so they never answer or continue without the history.
    """

    without_history: JobRequest
    history_start: int


def split(
    connection: Connection, request: JobRequest, history: History | None, files: Mapping[str, bytes]
) -> SplitRequest:
    """Store the history's last turn, and return the rest of the request.

    If the earlier turns were deleted after the caller read them, the request stays whole.
    """
    if history is None or not turns.add(connection, history.last_turn):
        return SplitRequest(json.encode(request), request, files)
    rest = splice(request, history.start, history.length, [])
    files = {image.sha256: files[image.sha256] for image in rest.images}
    encoded = json.encode(_Continued(rest, history.start))
    return SplitRequest(encoded, rest, files, history.last_turn.id)


def read(connection: Connection, job_id: str) -> StoredRequest | None:
    row = connection.execute(_READ, {"job": job_id}).one_or_none()
    return restore(connection, row.request, row.history_id) if row else None


def restore(connection: Connection, encoded: str, history_id: str | None) -> StoredRequest | None:
    """Returns None if the job was purged after its row was read."""
    if history_id is None:
        return StoredRequest(codec.decode(encoded, JobRequest))
    if (history := turns.read_history(connection, history_id)) is None:
        return None
    stored = codec.decode(encoded, _Continued)
    request = splice(stored.without_history, stored.history_start, 0, history)
    return StoredRequest(request, history_id, len(history))


def change(encoded: str, history_id: str | None, how: Callable[[JobRequest], JobRequest]) -> str:
    """Change a stored request's options. `how` may not be shown all of its messages."""
    if history_id is None:
        return codec.encode(how(codec.decode(encoded, JobRequest)))
    stored = codec.decode(encoded, _Continued)
    return codec.encode(structs.replace(stored, without_history=how(stored.without_history)))


def splice(request: JobRequest, start: int, length: int, new: list[Message]) -> JobRequest:
    """The request with `new` in place of `length` of its messages."""
    chat = request.chat
    messages = [*chat.messages[:start], *new, *chat.messages[start + length :]]
    return structs.replace(request, prompts=[structs.replace(chat, messages=messages)])
