"""Server-sent events whose data is JSON."""

import msgspec

from radixq_gateway.translation.draft import Json


def data_event(value: Json) -> bytes:
    return b"data: %b\n\n" % msgspec.json.encode(value)


def named_event(name: str, value: Json) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (name.encode(), msgspec.json.encode(value))
