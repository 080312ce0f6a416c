"""A cell's value as text, for a prompt or for a file that has no types."""

import math
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import msgspec

_ENCODER = msgspec.json.Encoder(enc_hook=str, decimal_format="number")


@dataclass(frozen=True, slots=True)
class Formatted:
    """A spreadsheet's number or date, with the way that the spreadsheet shows it."""

    value: Any
    number_format: str
    text: str


def plain(value: Any) -> Any:
    return value.value if isinstance(value, Formatted) else value


def is_blank(value: Any) -> bool:
    return not value if isinstance(value, bytes | dict | list) else not as_text(value).strip()


def as_json(value: Any) -> bytes:
    return _ENCODER.encode(value)


def as_text(value: Any) -> str:
    match value:
        case str():
            return value
        case None:
            return ""
        case Formatted():
            return value.text
        case float() if not math.isfinite(value):
            return "" if math.isnan(value) else str(value)  # NaN is how pandas leaves a cell empty
        case Decimal():
            return f"{value:f}"
        case datetime() | date() | time() | timedelta():
            return str(value)
    return as_json(value).decode().strip('"')
