"""Server-sent events whose data is JSON."""

from radixq_gateway.translation.draft import Json
from radixq_gateway.translation.json_pieces import whole_json
from radixq_gateway.translation.line_breaks import escape_line_breaks


def data_event(value: Json) -> bytes:
    return b"data: %b\n\n" % escape_line_breaks(whole_json(value))


def named_event(name: str, value: Json) -> bytes:
    return b"event: %b\n%b" % (name.encode(), data_event(value))
