"""A folder as a table with one column, which names each file in it and in its subfolders."""

import os
import re
import sqlite3
import unicodedata
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from radixq.bulk.work import Row

_SYSTEM_FILES = {"thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "@eadir", "icon\r"}
_HIDDEN = (".", "~$")  # the second is Office's lock on an open document
_NUMBER = re.compile(r"[0-9]+")


class Folder:
    """The names are listed once, into a temporary database that sorts them on disk."""

    noun = "files"

    def __init__(self, root: Path, patterns: Sequence[str] | None, output: Path) -> None:
        self.columns = ["file"]
        self._root = root
        self._patterns = [pattern.casefold() for pattern in patterns or ["*"]]
        self._output = output.resolve()
        self._db = sqlite3.connect("")
        self._db.execute("CREATE TABLE found (key BLOB, name BLOB)")
        names = self._walk("", [root.resolve()])
        self._db.executemany(
            "INSERT INTO found VALUES (?, ?)",
            ((_natural_key(name), os.fsencode(name)) for name in names),
        )
        self._db.execute("CREATE TABLE files AS SELECT name FROM found ORDER BY key, name")

    def rows(self) -> Iterator[Row]:
        for number, name in self._db.execute("SELECT rowid, name FROM files ORDER BY rowid"):
            yield Row(number, [name.decode(errors="backslashreplace")])

    def place(self, number: int) -> str:
        return self._name(number).decode(errors="backslashreplace")

    def path(self, number: int) -> Path:
        return self._root / os.fsdecode(self._name(number))

    def close(self) -> None:
        self._db.close()

    def _name(self, number: int) -> bytes:
        query = "SELECT name FROM files WHERE rowid = ?"
        return bytes(self._db.execute(query, (number,)).fetchone()[0])

    def _walk(self, prefix: str, ancestors: list[Path]) -> Iterator[str]:
        """`ancestors` are real paths, so that a link to one of them is not followed for ever."""
        with os.scandir(ancestors[-1]) as entries:
            for entry in entries:
                if entry.name.startswith(_HIDDEN) or entry.name.lower() in _SYSTEM_FILES:
                    continue
                name = prefix + entry.name
                if entry.is_dir():
                    if (real := Path(entry.path).resolve()) not in ancestors:
                        yield from self._walk(f"{name}/", [*ancestors, real])
                elif self._is_included(name) and not self._is_ours(entry.path):
                    yield name

    def _is_included(self, name: str) -> bool:
        return any(fnmatchcase(name.casefold(), pattern) for pattern in self._patterns)

    def _is_ours(self, path: str) -> bool:
        """The output may be in the folder, and so may the journals of this run and of others."""
        return path == str(self._output) or path.endswith((".batch", ".batch-journal"))


def _natural_key(name: str) -> bytes:
    """`Scan 2` sorts before `scan 10`, and a folder's files stay together."""
    folded = unicodedata.normalize("NFD", name).casefold().replace("/", "\0")
    return _NUMBER.sub(lambda number: number[0].zfill(40), folded).encode(errors="surrogateescape")
