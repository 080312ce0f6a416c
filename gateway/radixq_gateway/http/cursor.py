"""A client's place in a stream that can be resumed.

Such a stream is made from its job's checkpoints, so every gateway makes the same events in the
same order. An event's id is its number and a checksum of the job's id and tokens so far. The
checksum tells if an id is from another stream, or from before the job was retried.
"""

import re
from typing import Self
from zlib import crc32

from starlette.datastructures import Headers

from radixq_shared.deltas import Delta
from radixq_shared.errors import RequestError, refuse

LAST_EVENT_ID = "Last-Event-ID"
_EVENT_ID = re.compile(r"(?P<number>[0-9]{1,12})-(?P<checksum>[0-9a-f]{8})")


class Cursor:
    """Gives events their ids, and drops those that the client already has."""

    def __init__(self, after: int = -1, checksum: int | None = None) -> None:
        self._after = after  # the number of the last event that the client has
        self._expected_checksum = checksum  # of that event, until it is verified
        self._number = -1
        self._checksum = 0

    @classmethod
    def from_headers(cls, headers: Headers) -> Self | None:
        if not (last_id := headers.get(LAST_EVENT_ID, "").strip()):
            return None
        if not (match := _EVENT_ID.fullmatch(last_id)):
            refuse(LAST_EVENT_ID, "must be the `id` of an event, such as 12-5f3a09c1")
        return cls(int(match["number"]), int(match["checksum"], 16))

    @property
    def is_verified(self) -> bool:
        """False until the stream has reached the client's last event."""
        return self._expected_checksum is None

    def start(self, job_id: str) -> None:
        self._checksum = crc32(job_id.encode())

    def advance(self, delta: Delta) -> None:
        self._checksum = crc32(f"{delta.choice}{delta.token_ids}".encode(), self._checksum)

    def label(self, event: bytes) -> bytes:
        """The event with its id, or nothing if the client has it."""
        self._number += 1
        if self._number > self._after:
            return b"id: %d-%08x\n%b" % (self._number, self._checksum, event)
        if self._number == self._after and not self.is_verified:
            if self._checksum != self._expected_checksum:
                raise unknown_event()
            self._expected_checksum = None
        return b""


def unknown_event() -> RequestError:
    message = (
        f"`{LAST_EVENT_ID}` names no event of this stream. Leave it out to get the whole stream."
    )
    return RequestError(message, code="event_not_found", param=LAST_EVENT_ID)
