"""What a client saw of one request."""

from collections import defaultdict
from dataclasses import dataclass, field
from enum import StrEnum


class Fate(StrEnum):
    ANSWERED = "answered"  # `texts` is the whole answer
    ACCEPTED = "accepted"  # and never collected
    REFUSED = "refused"
    FAILED = "failed"
    LEFT = "left"  # the client hung up
    CUT_OFF = "cut off"  # its gateway went away


@dataclass
class Record:
    tag: str  # it is in the prompt, so SQL shows every job that the request made
    kind: str
    max_tokens: int
    is_poison: bool = False
    fate: Fate = Fate.CUT_OFF
    gateway: str | None = None  # the last that it was sent to
    job_id: str | None = None
    texts: defaultdict[int, str] = field(default_factory=lambda: defaultdict(str))  # by choice
    error: str | None = None
    seconds: float = 0
    # For a turn of a conversation:
    previous: "Record | None" = field(default=None, repr=False)
    prompt_tokens: int | None = None
