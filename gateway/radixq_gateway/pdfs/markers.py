"""Whether a file is a PDF, by its first and last bytes."""

import re

MAX_JUNK_BYTES = 4096  # before the header, such as a mail's headers or a server's warning
_HEADER = re.compile(rb"%PDF-\d\.\d[ \t]*[\r\n%]")
_ARCHIVE = re.compile(rb"PK\x03\x04|.{257}ustar", re.DOTALL)  # ZIP and tar may hold PDFs as is


def find_pdf(data: bytes, is_text: bool) -> bytes | None:
    """The file from its header on, if it is a PDF. `is_text` says that it is valid UTF-8 too."""
    if not (header := _HEADER.search(data, 0, MAX_JUNK_BYTES)) or _ARCHIVE.match(data):
        return None
    has_preface = bool(data[: header.start()].removeprefix(b"\xef\xbb\xbf").strip())
    if is_text and has_preface and not data[-1024:].rstrip().endswith(b"%%EOF"):
        return None  # a text about PDFs
    return data[header.start() :]
