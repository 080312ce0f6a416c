"""Data URLs, as people really write them."""

import base64
import binascii
from contextlib import suppress
from urllib.parse import unquote_to_bytes

import msgspec

from radixq_shared.image_files import BadImage


def decode_data_url(url: str) -> bytes:
    """The URL's bytes. Its media type is ignored, since the bytes say more reliably what it is."""
    header, comma, payload = url.partition(",")
    if not comma:
        raise BadImage("is a data URL with no comma before its data")
    if not header.strip().lower().endswith("base64"):
        return unquote_to_bytes(payload)
    with suppress(msgspec.ValidationError):  # most are flawless, and this is many times faster
        return msgspec.convert(payload, bytes)
    data = unquote_to_bytes(payload)
    data = data.translate(bytes.maketrans(b"-_", b"+/"), delete=b" \t\r\n").rstrip(b"=")
    try:
        return base64.b64decode(data + b"=" * (-len(data) % 4), validate=True)
    except binascii.Error as error:
        raise BadImage(f"is not valid base64 ({error})") from error
