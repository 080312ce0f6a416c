"""The SQLite file beside the output, which remembers what was sent and what came back.

A request is known by the digest of its question, and not by its row's position. So an edited row
is asked again, and a row that has only moved is not.
"""

import hashlib
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple, Self

from radixq.bulk.work import FAILED, Result
from radixq_shared.errors import CommandError

PAGE_ROWS = 1000

_TABLES = """
    PRAGMA locking_mode = EXCLUSIVE;
    BEGIN EXCLUSIVE;
    CREATE TABLE IF NOT EXISTS run (phase TEXT, row_limit INTEGER);
    INSERT INTO run SELECT 'running', NULL WHERE NOT EXISTS (SELECT * FROM run);
    CREATE TABLE IF NOT EXISTS uploads (
        id INTEGER PRIMARY KEY, file_id TEXT, endpoint TEXT, batch_id TEXT
    );
    CREATE TABLE IF NOT EXISTS requests (
        id INTEGER PRIMARY KEY,
        digest BLOB, copy INTEGER,       -- equal rows are numbered, and each gets its own answer
        settings BLOB, sent_with BLOB,   -- they differ if --retry-failed changed the settings
        upload INTEGER, line INTEGER,    -- while it is on the server
        ending TEXT, error TEXT, answer BLOB,
        UNIQUE (digest, copy)
    );
    CREATE TABLE IF NOT EXISTS spent_files (id TEXT PRIMARY KEY);
    CREATE INDEX IF NOT EXISTS lines ON requests (upload, line) WHERE upload IS NOT NULL;
    CREATE TEMP TABLE input (number INTEGER PRIMARY KEY, digest BLOB, copy INTEGER);
    CREATE TEMP TABLE rows (number INTEGER PRIMARY KEY, request INTEGER UNIQUE);
    COMMIT;
"""
_ROWS = "rows CROSS JOIN requests ON id = request"  # CROSS makes SQLite go through `rows` in order
_IN_THIS_RUN = "id IN (SELECT request FROM rows)"
_UNSENT = "upload IS NULL AND ending IS NULL"
_RESET = "upload = NULL, sent_with = NULL, ending = NULL, error = NULL, answer = NULL"
_END = "upload = NULL, ending = ?, answer = ?, error = ?"


class Phase(StrEnum):
    RUNNING = "running"
    RESTARTED = "restarted"  # running, after the earlier answers were forgotten
    RETRYING = "retrying"
    TRIED = "tried"  # a run with --limit has ended
    FINISHED = "finished"


class Unsent(NamedTuple):
    number: int
    request: int
    digest: bytes


@dataclass
class Upload:
    id: int
    file_id: str
    endpoint: str
    batch_id: str | None = None
    result_files: Sequence[str] = ()  # once its batch has ended


class Journal:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection
        self._settings = b""
        self._is_discarded = False
        self.never_sent = 0  # the rows that have failed in this run before they were sent
        self.phase, self.limit = connection.execute("SELECT * FROM run").fetchone()

    @classmethod
    @contextmanager
    def open(cls, path: Path) -> Iterator[Self]:
        """The file is locked while it is open, and is removed if it remembers nothing."""
        try:
            with closing(sqlite3.connect(path, timeout=0)) as connection:
                connection.executescript(_TABLES)
                journal = cls(connection)
                try:
                    yield journal
                finally:
                    connection.rollback()
                    if journal._is_discarded or not journal._remembers_anything():
                        path.unlink(missing_ok=True)
        except sqlite3.Error as error:
            raise _explained(error, path) from error

    def read_rows(self, digests: Iterable[tuple[int, bytes]]) -> int:
        """Take each row's number and digest, and return how many there are."""
        with self._db:
            count = self._db.executemany("INSERT INTO input VALUES (?, ?, 1)", digests).rowcount
            self._db.execute("""
                UPDATE input SET copy = numbered.copy FROM (
                    SELECT number, row_number() OVER (PARTITION BY digest ORDER BY number) AS copy
                    FROM input
                ) AS numbered WHERE numbered.copy > 1 AND numbered.number = input.number
            """)
        return count

    def plan(self, settings: bytes, limit: int | None, fresh: bool) -> None:
        """The rows keep only the results that they got with these settings."""
        with self._db:
            if fresh and self.phase != Phase.RESTARTED:  # an interrupted run has done this
                self._db.execute("DELETE FROM requests")
            self._match_rows(settings)
            self._db.execute(f"DELETE FROM requests WHERE {_UNSENT} AND NOT {_IN_THIS_RUN}")
            self._db.execute(
                f"UPDATE requests SET settings = :now, {_RESET} "
                f"WHERE settings != :now AND sent_with IS NOT :now AND {_IN_THIS_RUN}",
                {"now": self._settings},
            )
            phase = Phase.RESTARTED if fresh else Phase.RUNNING
            self._db.execute("UPDATE run SET phase = ?, row_limit = ?", (phase, limit))

    def plan_retry(self, settings: bytes) -> None:
        """The rows keep their answers whatever the settings, and lose their failures."""
        unanswered = "ending IS NOT 'completed'"
        with self._db:
            before = self._value(f"SELECT count(*) FROM requests WHERE {unanswered}")
            self._match_rows(settings)
            # A failed row that was corrected is a new request, but adds nothing to the count.
            if self._value(f"SELECT count(*) FROM {_ROWS} WHERE {unanswered}") > before:
                raise CommandError(
                    "The prompt, the schema or the input has changed since the failures. "
                    "Leave out --retry-failed, and the rows that have changed will run."
                )
            if self.phase != Phase.RETRYING:  # an interrupted retry has done this
                failed = f"ending != 'completed' AND {_IN_THIS_RUN}"
                self._db.execute(f"UPDATE requests SET {_RESET} WHERE {failed}")
            self._db.execute("UPDATE run SET phase = ?", (Phase.RETRYING,))

    def enter(self, phase: Phase) -> None:
        with self._db:
            self._db.execute("UPDATE run SET phase = ?", (phase,))

    def discard(self) -> None:
        self._is_discarded = True

    def unsent(self) -> Iterator[Unsent]:
        query = f"SELECT number, id, digest FROM {_ROWS} WHERE number > ? AND {_UNSENT}"
        query, after = f"{query} ORDER BY number LIMIT {PAGE_ROWS}", 0
        while page := self._db.execute(query, (after,)).fetchall():
            yield from map(Unsent._make, page)
            after = page[-1][0]

    def fail_unsent(self, request: int, error: str) -> None:
        """This costs nothing to find out again, so it waits for the next commit."""
        self._db.execute(f"UPDATE requests SET {_END} WHERE id = ?", (FAILED, None, error, request))
        self.never_sent += 1

    def add_upload(self, file_id: str, endpoint: str, requests: Iterable[int]) -> Upload:
        with self._db:
            id = self._db.execute(
                "INSERT INTO uploads (file_id, endpoint) VALUES (?, ?)", (file_id, endpoint)
            ).lastrowid
            self._db.executemany(
                "UPDATE requests SET upload = ?, sent_with = ?, line = ? WHERE id = ?",
                ((id, self._settings, *each) for each in enumerate(requests, start=1)),
            )
        assert id
        return Upload(id, file_id, endpoint)

    def set_batch(self, upload: Upload, batch_id: str) -> None:
        with self._db:
            self._db.execute("UPDATE uploads SET batch_id = ? WHERE id = ?", (batch_id, upload.id))
        upload.batch_id = batch_id

    def end_upload(
        self, upload: Upload, results: Iterable[tuple[int, Result]], others: Result | None = None
    ) -> None:
        """Store the results of its lines. The rest end as `others`, or are unsent again."""
        with self._db:
            self._db.executemany(
                f"UPDATE requests SET {_END} WHERE upload = ? AND line = ?",
                ((*result, upload.id, line) for line, result in results),
            )
            ending = others or (None, None, None)
            self._db.execute(f"UPDATE requests SET {_END} WHERE upload = ?", (*ending, upload.id))
            self._db.execute("DELETE FROM uploads WHERE id = ?", (upload.id,))
            spent = zip([upload.file_id, *upload.result_files])
            self._db.executemany("INSERT OR IGNORE INTO spent_files VALUES (?)", spent)

    def spent_files(self) -> list[str]:
        """The files on the server that the run has made and no longer needs."""
        return [id for (id,) in self._db.execute("SELECT id FROM spent_files")]

    def forget_file(self, id: str) -> None:
        with self._db:
            self._db.execute("DELETE FROM spent_files WHERE id = ?", (id,))

    def uploads(self) -> list[Upload]:
        return [Upload(*row) for row in self._db.execute("SELECT * FROM uploads")]

    def rows_in(self, upload: Upload) -> dict[int, int]:
        """The number of the row on each line of the upload, where this run has that row."""
        query = "SELECT line, number FROM requests JOIN rows ON request = id WHERE upload = ?"
        return dict(self._db.execute(query, (upload.id,)))

    def count(self) -> int:
        return int(self._value("SELECT count(*) FROM rows"))

    def endings(self) -> Counter[str]:
        query = f"SELECT ending, count(*) FROM {_ROWS} WHERE ending IS NOT NULL GROUP BY ending"
        return Counter(dict(self._db.execute(query).fetchall()))

    def errors(self, most: int) -> list[tuple[int, str]]:
        query = f"SELECT number, error FROM {_ROWS} WHERE error IS NOT NULL ORDER BY number LIMIT ?"
        return self._db.execute(query, (most,)).fetchall()

    def results(self) -> Iterator[Result]:
        query = f"SELECT ending, answer, error FROM {_ROWS} ORDER BY number"
        return map(Result._make, self._db.execute(query))

    def _match_rows(self, settings: bytes) -> None:
        self._settings = hashlib.sha256(settings).digest()[:8]
        self._db.execute(
            "INSERT OR IGNORE INTO requests (digest, copy, settings) "
            "SELECT digest, copy, ? FROM input ORDER BY number",
            (self._settings,),
        )
        self._db.execute(
            "INSERT INTO rows SELECT number, id FROM input CROSS JOIN requests USING (digest, copy)"
        )

    def _remembers_anything(self) -> bool:
        ended = "SELECT EXISTS (SELECT * FROM requests WHERE ending IS NOT NULL)"
        return bool(self.uploads() or self._value(ended))

    def _value(self, query: str) -> Any:
        return self._db.execute(query).fetchone()[0]


def _explained(error: sqlite3.Error, path: Path) -> CommandError:
    match getattr(error, "sqlite_errorname", None):
        case "SQLITE_BUSY":
            return CommandError(f"Another `radixq batch` is using {path}.")
        case "SQLITE_NOTADB":
            return CommandError(f"{path} is not this version's journal. Delete it to start again.")
    return CommandError(f"{path}: {error}.")
