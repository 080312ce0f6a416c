"""Reads one request's PDFs: `python -m radixq_gateway.pdfs.child GATEWAY_PID SECONDS BYTES`.

Its standard input is a socket to the gateway.
"""

import logging
import os
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import suppress

import msgspec
import pypdfium2 as pdfium

from radixq_gateway.pdfs import watchdog
from radixq_gateway.pdfs.damage import has_corrupt_stream, is_truncated
from radixq_gateway.pdfs.pages import read_page
from radixq_gateway.pdfs.protocol import (
    FRAME_LENGTH,
    ExitStatus,
    Opened,
    Read,
    Reply,
    Unreadable,
    frame,
)

_LOAD_PROBLEMS = {
    pdfium.raw.FPDF_ERR_SUCCESS: "is a PDF with no pages",
    pdfium.raw.FPDF_ERR_PASSWORD: "is an encrypted PDF that needs a password. "
    "Save a copy without the password",
    pdfium.raw.FPDF_ERR_SECURITY: "is a PDF that is encrypted with a certificate or with DRM. "
    "Save a copy without the encryption",
}
_DAMAGED = "is a damaged PDF"
_TRUNCATED = "is a truncated PDF: its end is missing. Download or export it again"
_CORRUPT = f"{_DAMAGED}: part of it is corrupt. Download it again, or print it to a new PDF"
_DYNAMIC_FORM = "is an XFA form, whose content only Adobe's programs show. Print it to a new PDF"


def main(gateway_pid: int, seconds: float, memory: int) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a gateway that drains still needs the pages
    logging.disable()  # pypdfium2 has advice for its own users
    watchdog.start(gateway_pid, seconds, memory)
    gateway = socket.socket(fileno=sys.stdin.fileno())
    with suppress(ConnectionError), gateway.makefile("rb") as requests:
        while header := requests.read(FRAME_LENGTH.size):
            request = msgspec.msgpack.decode(requests.read(*FRAME_LENGTH.unpack(header)), type=Read)
            for reply in _replies(request):
                gateway.sendall(frame(reply))


def _replies(request: Read) -> Iterator[Reply]:
    if is_truncated(request.data):
        yield Unreadable(_TRUNCATED)
        return
    try:
        document = pdfium.PdfDocument(request.data)
    except pdfium.PdfiumError as error:
        yield Unreadable(_LOAD_PROBLEMS.get(error.err_code, _DAMAGED))
        return
    with document:
        if document.get_formtype() == pdfium.raw.FORMTYPE_XFA_FULL:
            yield Unreadable(_DYNAMIC_FORM)
            return
        document.init_forms()
        yield Opened(len(document))
        is_encrypted = pdfium.raw.FPDF_GetSecurityHandlerRevision(document) >= 0
        if not is_encrypted and has_corrupt_stream(request.data):
            yield Unreadable(_CORRUPT)
            return
        for index in range(len(document)):
            try:
                yield read_page(document, index, request.pixels)
            except pdfium.PdfiumError:
                yield Unreadable(f"{_DAMAGED}: page {index + 1} cannot be read")
                return


if __name__ == "__main__":
    try:
        main(int(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3]))
    except MemoryError:
        os._exit(ExitStatus.OUT_OF_MEMORY)
