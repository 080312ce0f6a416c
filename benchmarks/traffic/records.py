"""What a client saw of one request."""

from collections import defaultdict
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple


class Fate(StrEnum):
    ANSWERED = "answered"  # `texts` is the whole answer
    ACCEPTED = "accepted"  # and never collected
    REFUSED = "refused"
    FAILED = "failed"
    LEFT = "left"  # the client hung up
    CUT_OFF = "cut off"  # its gateway went away


class Cause(StrEnum):
    HANG_UP = "hang-up"
    LOST_CONNECTION = "lost connection"
    SHUTDOWN = "shutdown"  # the gateway said `shutting_down`


class Interruption(NamedTuple):
    """A connection that ended before its stream did."""

    cause: Cause
    gateway: str
    received: range  # of the stream's events


class SeenEvent(NamedTuple):
    id: str
    checksum: int  # of its data


@dataclass
class Record:
    tag: str  # it is in the prompt, so SQL shows every job that the request made
    kind: str
    max_tokens: int
    is_poison: bool = False  # it must fail
    excuses: tuple[str, ...] = ()  # the errors with which it may fail
    fate: Fate = Fate.CUT_OFF
    gateway: str | None = None  # the last that it was sent to
    job_id: str | None = None
    texts: defaultdict[int, str] = field(default_factory=lambda: defaultdict(str))  # by choice
    error: str | None = None
    seconds: float = 0
    # For a turn of a conversation:
    previous: "Record | None" = field(default=None, repr=False)
    prompt_tokens: int | None = None
    # For a stream that resumes with Last-Event-ID:
    events: list[SeenEvent] = field(default_factory=list)  # of all its connections
    replay: list[SeenEvent] = field(default_factory=list)
    logprobs: dict[int, list[float]] | None = None  # by choice, if it asked for them
    interruptions: list[Interruption] = field(default_factory=list)
    is_receiving: bool = False
    forgotten_events: int = 0

    def forget_events(self) -> None:
        """Once they have been audited. They are most of a long round's memory."""
        self.forgotten_events += len(self.events)
        self.events, self.replay = [], []

    def resumed_after(self, cause: Cause) -> bool:
        """Whether a connection ended so in mid-stream, and another brought the rest."""
        total = self.forgotten_events + len(self.events)
        return self.fate == Fate.ANSWERED and any(
            each.cause == cause and each.received and each.received.stop < total
            for each in self.interruptions
        )


class Journal:
    """The records of all the requests to one fleet."""

    def __init__(self) -> None:
        self.records: list[Record] = []
        self.open: dict[str, Record] = {}  # by tag
        self.ended: list[Record] = []
        self.num_accepted = 0  # of those that have ended

    def begin(self, kind: str, max_tokens: int) -> Record:
        record = Record(f"<request {len(self.records)}>", kind, max_tokens)
        self.records.append(record)
        self.open[record.tag] = record
        return record

    def end(self, record: Record) -> None:
        self.ended.append(self.open.pop(record.tag))
        self.num_accepted += record.job_id is not None
