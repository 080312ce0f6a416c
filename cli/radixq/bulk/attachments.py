"""The pictures and documents that go with a row, as the parts of a message."""

import base64
import stat
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from radixq.bulk.cells import as_text
from radixq.bulk.options import Detail
from radixq.bulk.readers.folder import Folder
from radixq.bulk.readers.table import Table
from radixq.bulk.work import BadRow, Row
from radixq_shared.settings import RequestLimits

MAX_BYTES = RequestLimits().max_body_bytes * 3 // 4  # base64 adds a third
_PICTURES = {
    *(".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif"),
    *(".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"),
}

Part = dict[str, Any]


class Attachments:
    def __init__(
        self, table: Table, columns: Sequence[int], source: Path, detail: Detail | None
    ) -> None:
        self._folder = table if isinstance(table, Folder) else None
        self._columns = columns
        self._beside = source.parent
        self._detail = {"detail": detail} if detail else {}

    def parts(self, row: Row) -> list[Part]:
        if self._folder:
            return [self._file(self._folder.path(row.number), row.cells[0])]
        if not self._columns:
            return []
        cells = [row.cells[column] for column in self._columns]
        items = [item for cell in cells for item in (cell if isinstance(cell, list) else [cell])]
        if parts := [part for item in items if (part := self._cell(item))]:
            return parts
        raise BadRow("The row has no picture.")

    def text(self, row: Row) -> str:
        """A folder's file, for a model that takes only text."""
        if not self._folder:
            return ""
        name, data = row.cells[0], _read(self._folder.path(row.number), row.cells[0])
        try:
            if not _is_pdf(data):
                return data.decode("utf-8-sig")
        except UnicodeError:
            pass
        raise BadRow(f"{name} is not UTF-8 text, which is all that this model takes.")

    def _file(self, path: Path, name: str) -> Part:
        """A picture's name must hold a picture, and not the error page of a failed download."""
        data = _read(path, name)
        is_picture = path.suffix.lower() in _PICTURES and not _is_pdf(data)
        return self._picture(_data_url(data)) if is_picture else self._document(data, name)

    def _cell(self, value: Any) -> Part | None:
        if isinstance(value, dict):  # as Hugging Face's datasets store a picture
            value = value.get("bytes") or value.get("path")
        if not isinstance(value, bytes):
            if not (name := as_text(value).strip()):
                return None
            if name.lower().startswith(("http://", "https://", "data:")):
                return self._picture(name)
            value = _read(self._locate(name), name[:255])
        return self._document(value, None) if _is_pdf(value) else self._picture(_data_url(value))

    def _locate(self, name: str) -> Path:
        path = Path(name.replace("\\", "/"))
        if path.suffix.lower() not in (*_PICTURES, ".pdf"):  # a table may come from a stranger
            raise BadRow(f"{name[:255]} is not a URL, nor the name of a picture or a PDF.")
        return self._beside / path

    def _picture(self, url: str) -> Part:
        return {"type": "image_url", "image_url": {"url": url, **self._detail}}

    def _document(self, data: bytes, name: str | None) -> Part:
        file = {"file_data": _data_url(data), "filename": name, **self._detail}
        return {"type": "file", "file": file}


def _read(path: Path, name: str) -> bytes:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise BadRow(f"{name} is not a file.")
        if not status.st_size:
            raise BadRow(f"{name} is empty.")
        if status.st_size > MAX_BYTES:
            raise BadRow(f"{name} is larger than {MAX_BYTES >> 20} MiB.")
        return path.read_bytes()
    except (OSError, ValueError) as error:
        raise BadRow(f"{name}: {getattr(error, 'strerror', error)}.") from error


def _is_pdf(data: bytes) -> bool:
    return data[:1024].lstrip().startswith(b"%PDF-")


def _data_url(data: bytes) -> str:
    return f"data:;base64,{base64.b64encode(data).decode()}"
