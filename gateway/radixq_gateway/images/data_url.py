"""Files inside a request: data URLs as people really write them, and bare base64."""

import base64
import binascii
from contextlib import suppress
from urllib.parse import unquote_to_bytes

import msgspec

from radixq_shared import image_files
from radixq_shared.image_files import BadImage

_LONGEST_PATH = 1024


def decode_image(text: str) -> bytes:
    """What a request has in place of an http(s) URL. A path can be valid base64 too."""
    if _is_data_url(text) or (len(text) > _LONGEST_PATH and "://" not in text[:_LONGEST_PATH]):
        return decode_inline(text)
    with suppress(BadImage):
        if image_files.is_image(data := decode_inline(text)):
            return data
    raise BadImage(
        "is not an http(s) URL, a data URL or an image in base64. The server reads no paths, "
        "so send a local file's content, as in data:image/jpeg;base64,/9j/4AAQ"
    )


def decode_inline(text: str) -> bytes:
    """A data URL's media type is ignored, since the bytes say more reliably what they are."""
    header, comma, payload = text.partition(",")
    if comma and header.strip().lower().endswith("base64"):
        return _decode_base64(payload)
    if not _is_data_url(header):
        return _decode_base64(text)
    if not comma:
        raise BadImage("is a data URL with no comma before its data")
    return unquote_to_bytes(payload)


def _is_data_url(text: str) -> bool:
    return text.lstrip()[:5].lower() == "data:"


def _decode_base64(text: str) -> bytes:
    with suppress(msgspec.ValidationError):  # most are flawless, and this is many times faster
        return msgspec.convert(text, bytes)
    if text.startswith("b'"):
        raise BadImage("is base64 inside b'...', as Python prints bytes. Call `.decode()` on it")
    data = unquote_to_bytes(text)
    data = data.translate(bytes.maketrans(b"-_", b"+/"), delete=b" \t\r\n").rstrip(b"=")
    try:
        return base64.b64decode(data + b"=" * (-len(data) % 4), validate=True)
    except binascii.Error as error:
        raise BadImage(f"is not valid base64 ({error})") from error
