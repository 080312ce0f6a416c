"""The names by which clients know their requests, a record of each batch line, and of retries.

No row of `jobs` is rewritten. On PostgreSQL, the fleet goes on working while old batches are read.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import msgspec
import sqlalchemy as sa
from alembic import context, op

revision = "0011"
down_revision = "0010"

REQUEST_ID = "(CASE WHEN batch_id IS NULL THEN request_id ELSE id END)"
MAX_NAME_BYTES = 1024
ROWS_AT_ONCE = 1000
# The status of a line without a job, by its error's code. Any other code is a refusal.
UNANSWERED = {"batch_cancelled": "cancelled", "batch_expired": "expired"}
PURGED = "result_purged"


def upgrade() -> None:
    line_results = _create_line_results()
    has_traces = "stage != 'checking' AND (purged_at IS NULL OR ending = 'failed')"
    for batch in _rows(f"SELECT * FROM batches WHERE {has_traces}"):
        _insert(line_results, _OldBatch(batch).line_results())
    _index_line_results()
    if _is_postgresql():
        # From here on, the fleet waits. A lock that was taken later could deadlock with it.
        op.execute("LOCK TABLE request_log, key_storage, jobs, job_contents, batches")
    _extend_batches()
    _extend_jobs()
    _create_retries()
    _replace_view("request_log", _request_log())
    _replace_view("key_storage", _key_storage())
    op.execute(f"CREATE VIEW batch_results AS {_batch_results()}")
    if _is_postgresql():
        _keep_no_deleted_content()


def _create_line_results() -> sa.Table:
    return op.create_table(
        "line_results",
        sa.Column("batch_id", sa.Text, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("job_id", sa.Text),
        sa.Column("status", sa.Text),
        sa.Column("error_code", sa.Text),
        sa.Column("error_message", sa.Text),
        sa.Column("custom_id", sa.Text),
        sa.Column("size", sa.Integer),
    )


def _index_line_results() -> None:
    op.create_index("ix_line_results_job_id", "line_results", ["job_id"], unique=True)
    op.create_index("ix_line_results_custom_id", "line_results", ["custom_id"])
    with_text = _where("size IS NOT NULL")
    op.create_index("ix_line_results_with_text", "line_results", ["batch_id", "size"], **with_text)


def _extend_batches() -> None:
    op.add_column("batches", sa.Column("lines_purged_at", sa.DateTime(timezone=True)))
    partly_purged = _where("purged_at IS NOT NULL AND lines_purged_at IS NULL")
    op.execute("""
        UPDATE batches SET lines_purged_at = purged_at
        WHERE purged_at IS NOT NULL
          AND NOT EXISTS (SELECT 1 FROM line_results WHERE batch_id = batches.id)
    """)
    op.create_index("ix_batches_partly_purged", "batches", ["id"], **partly_purged)


def _extend_jobs() -> None:
    op.add_column("jobs", sa.Column("request_id", sa.Text))
    op.add_column("jobs", sa.Column("finish_reason", sa.Text))
    op.create_index("ix_jobs_request_id", "jobs", [sa.text(REQUEST_ID)])
    for name in ("end_user", "client_request_id"):
        op.add_column("job_contents", sa.Column(name, sa.Text))
    _fill_end_users()
    for name in ("end_user", "client_request_id"):
        is_given = _where(f"{name} IS NOT NULL")
        op.create_index(f"ix_job_contents_{name}", "job_contents", [name], **is_given)


def _fill_end_users() -> None:
    """Only two endpoints stored theirs. A character takes at most four bytes."""
    for endpoint, column, names in (
        ("/v1/messages", "metadata", ["user_id"]),
        ("/v1/responses", "options", ["safety_identifier", "user"]),
    ):
        given = ", ".join(f"nullif({_member(column, name)}, '')" for name in names)
        end_user = f"coalesce({given}, NULL)"
        op.execute(f"""
            UPDATE job_contents SET end_user = substr({end_user}, 1, {MAX_NAME_BYTES // 4})
            WHERE job_id IN (SELECT id FROM jobs WHERE endpoint = '{endpoint}' AND content = 'kept')
              AND ({" OR ".join(f"{column} LIKE '%{name}%'" for name in names)})
        """)


def _create_retries() -> None:
    op.create_table(
        "retries",
        sa.Column("job_id", sa.Text, sa.ForeignKey("jobs.id"), primary_key=True),
        sa.Column("dispatch", sa.Integer, primary_key=True),
        sa.Column("ending", sa.Text, nullable=False),
        sa.Column("ended_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("retried_at", sa.DateTime(timezone=True), nullable=False),
    )
    op.create_index("ix_retries_retried_at", "retries", ["retried_at"])


def _request_log() -> str:
    ms_until = _earlier("0001")._ms_until
    metadata = _without_nul("metadata")
    # For a job that an older worker ended. No string can imitate these, as its quotes are escaped.
    reason_in_outcome = """CASE WHEN outcome LIKE '%"finish_reason":"length"%' THEN 'length'
                                WHEN outcome LIKE '%"tool_calls":[{%' THEN 'tool_calls'
                                WHEN outcome IS NOT NULL THEN 'stop' END"""
    return f"""
        SELECT id, created_at, endpoint, model, key_name, jobs.batch_id, jobs.status,
               jobs.error_code, worker, attempts, images,
               prompt_tokens, cached_tokens, completion_tokens,
               {ms_until("started_at")} AS queue_ms,
               {ms_until("started_at")} + round(prefill_ms) AS first_token_ms,
               {ms_until("finished_at")} AS total_ms,
               day, finished_at,
               {REQUEST_ID.replace("batch_id", "jobs.batch_id")} AS request_id,
               custom_id,
               CASE WHEN jobs.status = 'completed'
                    THEN coalesce(finish_reason, {reason_in_outcome}) END AS finish_reason,
               end_user,
               {f"CAST({metadata} AS jsonb)" if _is_postgresql() else metadata} AS metadata,
               client_request_id,
               number AS line
        FROM jobs
        LEFT JOIN job_contents ON job_contents.job_id = id AND content = 'kept'
        LEFT JOIN line_results ON line_results.job_id = id AND jobs.batch_id IS NOT NULL
    """


def _batch_results() -> str:
    """Until a line is written to the error file, its job has the reason."""
    message = _member("outcome", "error", "message")
    return f"""
        SELECT lines.batch_id, number AS line, custom_id, lines.job_id AS id,
               coalesce(lines.status, jobs.status) AS status,
               coalesce(lines.error_code, jobs.error_code) AS error_code,
               CASE WHEN jobs.status = 'completed' THEN answer END AS answer,
               coalesce(error_message, CASE WHEN jobs.error_code IS NOT NULL THEN {message} END)
                   AS error_message
        FROM line_results AS lines
        LEFT JOIN jobs ON jobs.id = lines.job_id AND jobs.batch_id = lines.batch_id
        LEFT JOIN job_contents ON job_contents.job_id = lines.job_id AND content = 'kept'
    """


def _key_storage() -> str:
    """The earlier sum, and the text of the tenant's batch lines."""
    bytes_of = "octet_length({})" if _is_postgresql() else "length(CAST({} AS BLOB))"
    _, _, earlier = _earlier("0009")._key_storage(bytes_of).partition("CREATE VIEW key_storage AS")
    lines = """
        SELECT sum((SELECT sum(size) FROM line_results
                    WHERE batch_id = batches.id AND size IS NOT NULL))
        FROM api_keys JOIN batches ON batches.tenant = api_keys.tenant
        WHERE name = earlier.key_name
    """
    return f"""
        SELECT key_name, max_stored_bytes,
               CAST(stored_bytes + coalesce(({lines}), 0) AS BIGINT) AS stored_bytes
        FROM ({earlier}) AS earlier
    """


def _keep_no_deleted_content() -> None:
    """Vacuum purged lines promptly, and keep users' text out of the planner's statistics."""
    settings = ", ".join(
        f"{prefix}autovacuum_vacuum_{name} = 0"
        for prefix in ("", "toast.")
        for name in ("threshold", "scale_factor")
    )
    op.execute(f"ALTER TABLE line_results SET ({settings})")
    for table, columns in {
        "line_results": ["custom_id", "error_message"],
        "job_contents": ["end_user", "client_request_id"],
    }.items():
        for column in columns:
            op.execute(f"ALTER TABLE {table} ALTER {column} SET STATISTICS 0")


class _Error(msgspec.Struct):
    code: str
    message: str


class _ErrorBody(msgspec.Struct):
    error: _Error


class _Response(msgspec.Struct):
    status_code: int
    request_id: str | None
    body: msgspec.Raw


class _WrittenLine(msgspec.Struct):
    """A line of an output or error file."""

    id: str  # it ends with the number of the input's line
    custom_id: str
    response: _Response | None
    error: _Error | None


class _InputLine(msgspec.Struct):
    custom_id: str


class _Line(msgspec.Struct):
    job_id: str | None = None
    custom_id: str | None = None
    error: _Error | None = None


class _OldBatch:
    """Puts a batch's lines together from its jobs, its working notes and its remaining files."""

    def __init__(self, batch: Any) -> None:
        self._batch = batch
        self._lines: dict[int, _Line] = {}
        self._unpurged: set[str] = set()
        self._completed: set[str] = set()

    def line_results(self) -> Iterator[dict[str, Any]]:
        self._read_jobs()
        self._read_notes()
        self._read_results(self._batch.output_file_id)
        self._read_results(self._batch.error_file_id)
        if any(line.custom_id is None for line in self._lines.values()):
            self._read_input()
        return (self._row(number, line) for number, line in sorted(self._lines.items()))

    def _read_jobs(self) -> None:
        """A job's rank ends with its line's number, until it is purged."""
        query = "SELECT id, rank, status, content FROM jobs WHERE batch_id = :id"
        for job_id, rank, status, content in _rows(query, id=self._batch.id):
            if status == "completed":
                self._completed.add(job_id)
            if content != "purged":
                self._lines[int(rank.rpartition("z")[2])] = _Line(job_id)
                self._unpurged.add(job_id)

    def _read_notes(self) -> None:
        query = """SELECT number, custom_id, job_id, refusal FROM batch_lines
                   WHERE batch_id = :id AND (job_id IS NOT NULL OR refusal IS NOT NULL)"""
        for number, custom_id, job_id, refusal in _rows(query, id=self._batch.id):
            error = msgspec.json.decode(refusal, type=_Error) if refusal else None
            self._lines[number] = _Line(job_id, msgspec.json.decode(custom_id, type=str), error)

    def _read_results(self, file_id: str | None) -> None:
        for text in _lines_of(file_id):
            written = msgspec.json.decode(text, type=_WrittenLine)
            line = self._lines.setdefault(int(written.id.rpartition("-")[2]), _Line())
            line.custom_id, line.error = written.custom_id, written.error
            if response := written.response:
                line.job_id = response.request_id
                # The first release put deleted answers in the output, and counted them completed.
                if response.status_code != 200 and file_id == self._batch.error_file_id:
                    line.error = msgspec.json.decode(response.body, type=_ErrorBody).error

    def _read_input(self) -> None:
        for number, text in enumerate(_lines_of(self._batch.input_file_id), start=1):
            if (line := self._lines.get(number)) and line.custom_id is None:
                with suppress(msgspec.DecodeError):  # the gateway's parser takes more, such as NaN
                    text = text.removeprefix(b"\xef\xbb\xbf")
                    line.custom_id = msgspec.json.decode(text, type=_InputLine).custom_id

    def _row(self, number: int, line: _Line) -> dict[str, Any]:
        """Its size is 0, so that an upgrade takes no key past its storage limit."""
        error, status = line.error, None
        if error and (line.job_id is None or line.job_id in self._completed):
            status = UNANSWERED.get(error.code, "failed")
        elif error and error.code == PURGED:  # its job has a code that says more
            error = None
        has_text = line.job_id is None or line.job_id in self._unpurged
        return {
            "batch_id": self._batch.id,
            "number": number,
            "job_id": line.job_id,
            "status": status,
            "error_code": error and error.code,
            "error_message": _plain(error.message) if error and has_text else None,
            "custom_id": _plain(line.custom_id) if line.custom_id and has_text else None,
            "size": 0 if has_text else None,
        }


def _lines_of(file_id: str | None) -> Iterator[bytes]:
    """Its whole lines, a chunk at a time. A deleted file has none."""
    pieces: list[bytes] = []
    starts = "SELECT start FROM file_chunks WHERE file_id = :id ORDER BY start"
    chunk = "SELECT data FROM file_chunks WHERE file_id = :id AND start = :start"
    for (start,) in _rows(starts, id=file_id):
        if not (found := _rows(chunk, id=file_id, start=start)):  # it was deleted just now
            return
        *ends, rest = bytes(found[0].data).split(b"\n")
        for end in ends:
            yield b"".join([*pieces, end])
            pieces = []
        pieces.append(rest)
    if last := b"".join(pieces):
        yield last


def _plain(text: str) -> str:
    return text.replace("\0", "\ufffd")


def _rows(query: str, **values: object) -> list[Any]:
    return list(op.get_bind().execute(sa.text(query), values))


def _insert(table: sa.Table, rows: Iterator[dict[str, Any]]) -> None:
    while some := list(islice(rows, ROWS_AT_ONCE)):
        op.get_bind().execute(table.insert(), some)


def _member(column: str, *path: str) -> str:
    """A string in a column of JSON."""
    if _is_postgresql():
        return f"(CAST({_without_nul(column)} AS json) #>> '{{{','.join(path)}}}')"
    return f"json_extract({_without_nul(column)}, '$.{'.'.join(path)}')"


def _without_nul(column: str) -> str:
    """PostgreSQL refuses JSON with a NUL. Escaped backslashes are respelt so as not to mislead."""
    mark = r"'\ufffd'" if _is_postgresql() else "char(65533)"  # SQLite compares keys as written
    replaced = rf"replace(replace({column}, '\\', '\u005c'), '\u0000', {mark})"
    return f"CASE WHEN {column} LIKE '%u0000%' THEN {replaced} ELSE {column} END"


def _replace_view(name: str, query: str) -> None:
    if _is_postgresql():
        op.execute(f"CREATE OR REPLACE VIEW {name} AS {query}")  # which keeps its grants
    else:
        op.execute(f"DROP VIEW {name}")
        op.execute(f"CREATE VIEW {name} AS {query}")


def _earlier(revision: str) -> Any:
    """A released migration's module, which never changes."""
    return context.script.get_revision(revision).module


def _where(condition: str) -> dict[str, Any]:
    return {"sqlite_where": sa.text(condition), "postgresql_where": sa.text(condition)}


def _is_postgresql() -> bool:
    return op.get_bind().dialect.name == "postgresql"
