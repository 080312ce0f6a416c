"""What the gateway and its child say to each other. The child is never trusted with a pickle."""

from enum import IntEnum
from struct import Struct as Layout

import msgspec
from msgspec import Struct

FRAME_LENGTH = Layout("!Q")


class BadPdf(Exception):
    """The message completes the sentence "The file ..."."""

    def __init__(self, problem: str, code: str = "invalid_file", status: int = 400) -> None:
        super().__init__(problem)
        self.code = code
        self.status = status


class ExitStatus(IntEnum):
    """Of a child that has passed a limit."""

    OUT_OF_TIME = 3
    OUT_OF_MEMORY = 4


class Read(Struct, frozen=True):
    """Answered by `Opened` and then each `Page`. `Unreadable` may take the place of either."""

    data: bytes
    pixels: int | None  # of each page's image, if images are wanted


class Opened(Struct, frozen=True, tag=True):
    num_pages: int


class Page(Struct, frozen=True, tag=True):
    text: str
    image: bytes | None  # a JPEG
    needs_image: bool  # the text leaves out the page's main content, as with a scan
    has_pictures: bool  # larger than a logo
    is_mostly_picture: bool  # with a few words at most, as on a cover or a stamped scan


class Unreadable(Struct, frozen=True, tag=True):
    problem: str


Reply = Opened | Page | Unreadable


def frame(message: Read | Reply) -> bytearray:
    data = bytearray(FRAME_LENGTH.size)
    msgspec.msgpack.Encoder().encode_into(message, data, FRAME_LENGTH.size)
    FRAME_LENGTH.pack_into(data, 0, len(data) - FRAME_LENGTH.size)
    return data
