"""Server-sent events whose data is JSON."""

import msgspec

from radixq_gateway.translation.draft import Json
from radixq_gateway.translation.line_breaks import escape_line_breaks


def data_event(value: Json) -> bytes:
    return b"data: %b\n\n" % escape_line_breaks(msgspec.json.encode(value))


def named_event(name: str, value: Json) -> bytes:
    return b"event: %b\n%b" % (name.encode(), data_event(value))
