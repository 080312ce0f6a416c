"""What a PDF's first and last bytes say, without parsing it."""

import re

MAX_JUNK_BYTES = 4096  # before the header, such as a mail's headers or a server's warning
_HEADER = re.compile(rb"%PDF-\d\.\d[ \t]*[\r\n%]")
_ARCHIVE = re.compile(rb"PK\x03\x04|.{257}ustar", re.DOTALL)  # ZIP and tar may hold PDFs as is
_OBJECT = re.compile(rb"\d\sobj\b")
_ENDINGS = (b"trailer", b"startxref", b"%%EOF")


def find_pdf(data: bytes, is_text: bool) -> bytes | None:
    """The file from its header on, if it is a PDF. `is_text` says that it is valid UTF-8 too."""
    if not (header := _HEADER.search(data, 0, MAX_JUNK_BYTES)) or _ARCHIVE.match(data):
        return None
    has_preface = bool(data[: header.start()].removeprefix(b"\xef\xbb\xbf").strip())
    if is_text and has_preface and not data[-1024:].rstrip().endswith(b"%%EOF"):
        return None  # a text about PDFs
    return data[header.start() :]


def is_truncated(data: bytes) -> bool:
    """PDFium would open what is left of some such files, and show the lost pages as blank."""
    end = max(map(data.rfind, _ENDINGS))
    return end < 0 or _OBJECT.search(data, end) is not None
