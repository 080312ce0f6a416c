"""Files and batches."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    text,
)

from radixq_shared.store.schema.base import metadata
from radixq_shared.store.sql.clock import Timestamp

# The conditions of partial indexes. A query finds its index only if it repeats one literally.
UNPURGED = text("purged_at IS NULL")
PURGED_BUT_FOR_LINES = text("purged_at IS NOT NULL AND lines_purged_at IS NULL")
HAS_TEXT = text("size IS NOT NULL")

files = Table(
    "files",
    metadata,
    Column("id", Text, primary_key=True),
    Column("tenant", Text, nullable=False),
    Column("filename", Text, nullable=False),
    Column("purpose", Text, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("visible", Boolean, nullable=False),  # not while it is written, nor once it is deleted
    Column("created_at", Timestamp, nullable=False),
    Column("expires_at", Timestamp),
    Index("ix_files_of_tenant", "tenant", "created_at"),
    Index("ix_files_expires_at", "expires_at"),
    Index("ix_files_created_at", "created_at"),
)

file_chunks = Table(
    "file_chunks",
    metadata,
    Column("file_id", Text, ForeignKey("files.id"), primary_key=True),
    Column("start", BigInteger, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

batches = Table(
    "batches",
    metadata,
    Column("id", Text, primary_key=True),
    Column("tenant", Text, nullable=False),
    Column("key_name", Text),
    Column("endpoint", Text, nullable=False),
    Column("input_file_id", Text, nullable=False),
    Column("completion_window", Text, nullable=False),
    Column("output_lifetime", Integer),  # in seconds
    Column("metadata", Text, nullable=False),
    Column("stage", Text, nullable=False),
    Column("cursor", Integer, nullable=False),  # the last line that the stage has dealt with
    Column("checked_bytes", BigInteger, nullable=False),
    Column("lines", Integer, nullable=False),
    Column("refused", Integer, nullable=False),  # lines that got no job
    Column("failures", Integer, nullable=False),  # of its steps, for reasons of our own
    Column("models", Text, nullable=False),
    Column("ending", Text),  # the status that it ends with, once that is certain
    Column("errors", Text, nullable=False),
    Column("totals", Text),  # counts and usage, once they are final
    Column("output_file_id", Text),
    Column("error_file_id", Text),
    Column("created_at", Timestamp, nullable=False),
    Column("expires_at", Timestamp, nullable=False),
    Column("in_progress_at", Timestamp),
    Column("cancelling_at", Timestamp),
    Column("finalizing_at", Timestamp),
    Column("ended_at", Timestamp),
    Column("idempotency_key", Text),  # its SHA-256
    Column("request_digest", Text),  # of the request that had that key
    Column("purged_at", Timestamp),  # when the metadata and that digest were removed
    Column("lines_purged_at", Timestamp),  # see `purging.purge_line_results`
    Index("ix_batches_idempotency_key", "tenant", "idempotency_key", unique=True),
    Index("ix_batches_unpurged", "ended_at", sqlite_where=UNPURGED, postgresql_where=UNPURGED),
    Index(
        "ix_batches_partly_purged",
        "id",
        sqlite_where=PURGED_BUT_FOR_LINES,
        postgresql_where=PURGED_BUT_FOR_LINES,
    ),
    Index("ix_batches_input_file_id", "input_file_id"),
    Index("ix_batches_of_tenant", "tenant", "created_at"),
    Index("ix_batches_stage", "stage"),
    Index("ix_batches_output_file_id", "output_file_id"),
    Index("ix_batches_error_file_id", "error_file_id"),
)

# Working notes, from a batch's validation until its output is written.
batch_lines = Table(
    "batch_lines",
    metadata,
    Column("batch_id", Text, ForeignKey("batches.id"), primary_key=True),
    Column("number", Integer, primary_key=True),  # in the file, from 1
    Column("custom_id", Text, nullable=False),
    Column("start", BigInteger, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("job_id", Text),
    Column("refusal", Text),
    Index("ix_batch_lines_custom_id", "batch_id", "custom_id", unique=True),
)

# The lasting record of each line, from when it is loaded. A purge removes only the text.
line_results = Table(
    "line_results",
    metadata,
    Column("batch_id", Text, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("job_id", Text),
    Column("status", Text),  # if the line has no job, or its answer was deleted too soon
    Column("error_code", Text),  # as in the error file; until that is written, see the job
    Column("error_message", Text),
    Column("custom_id", Text),  # see `search_text`
    Column("size", Integer),  # of its text, for `key_storage`; null once that is purged
    Index("ix_line_results_job_id", "job_id", unique=True),
    Index("ix_line_results_custom_id", "custom_id"),
    Index(
        "ix_line_results_with_text",
        "batch_id",
        "size",
        sqlite_where=HAS_TEXT,
        postgresql_where=HAS_TEXT,
    ),
)
