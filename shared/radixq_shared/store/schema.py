"""The tables. They may change by migration; the views that migrations define are what is stable.

Users' text is kept as JSON in text columns, which escapes the NUL that PostgreSQL would refuse.
Only the copies that are there to be searched are plain.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Date,
    Float,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TextClause,
    text,
)

from radixq_shared.store.clock import Timestamp

metadata = MetaData(
    naming_convention={"pk": "pk_%(table_name)s", "fk": "fk_%(table_name)s_%(column_0_name)s"}
)

# The conditions of partial indexes. A query finds its index only if it repeats one literally.
ACTIVE = text("finished_at IS NULL AND dispatch > 0")  # in a queue, or running
HELD = text("finished_at IS NULL AND dispatch = 0")  # waiting in SQL for its turn to be queued
DIRECT = text("batch_id IS NULL")
# The same jobs, in words that no query about current work has. SQLite would use the wrong index.
LISTED = text("lane != 'batch'")
IN_BATCH = text("batch_id IS NOT NULL")
LINE = text("lane = 'batch'")  # the same jobs, worded for lists as `LISTED` is
ENDED = text("completion_tokens IS NOT NULL")  # worded, like `LISTED`, as no other query is
UNSUCCESSFUL = text("error_code IS NOT NULL")
KEPT = text("content = 'kept'")
SPENT = text("key_name IS NOT NULL AND finished_at IS NOT NULL AND rank IS NULL")
TRANSIENT = text("content = 'transient' AND batch_id IS NULL")
UNANNOUNCED = text("announce = true AND finished_at IS NOT NULL")


def _partial(name: str, *columns: str, where: TextClause, **options: Any) -> Index:
    return Index(name, *columns, sqlite_where=where, postgresql_where=where, **options)


# A job's small and busy state. It holds no content, and stays when the content is purged.
jobs = Table(
    "jobs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("tenant", Text, nullable=False),
    Column("key_name", Text),
    Column("batch_id", Text),
    Column("rank", Text),  # a batch's lines are queued in this order
    Column("idempotency_key", Text),  # its SHA-256
    Column("endpoint", Text, nullable=False),
    Column("model", Text, nullable=False),
    Column("lane", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("error_code", Text),
    Column("error_status", Integer),  # in HTTP's terms, which tell whose fault it was
    Column("content", Text, nullable=False),  # kept, transient or purged
    Column("reply_to", Text),  # the inbox of the gateway that holds the client
    Column("announce", Boolean, nullable=False),  # webhooks have yet to hear of its end
    Column("dispatch", Integer, nullable=False),  # rises with each publish, to void older messages
    Column("confirmed", Boolean, nullable=False),  # the broker took the current dispatch
    Column("attempts", Integer, nullable=False),  # rises with each claim, to fence older owners
    Column("crashes", Integer, nullable=False),
    Column("worker", Text),
    Column("fingerprint", Text),  # of the model and tokenizer whose tokens the checkpoints hold
    Column("cancel_requested", Boolean, nullable=False),
    Column("created_at", Timestamp, nullable=False),
    Column("day", Date, nullable=False),  # of `created_at`, in UTC
    Column("dispatched_at", Timestamp, nullable=False),
    Column("deadline", Timestamp, nullable=False),
    Column("started_at", Timestamp),  # of the latest attempt
    Column("finished_at", Timestamp),
    Column("prefill_ms", Float),  # from `started_at` to the first token
    Column("choices", Integer, nullable=False),  # the slots that it takes in an engine
    Column("images", Integer, nullable=False),
    Column("estimated_tokens", BigInteger, nullable=False),  # for rate limits, until it ends
    Column("prompt_tokens", BigInteger),
    Column("cached_tokens", BigInteger),
    Column("completion_tokens", BigInteger),
    Column("outcome_bytes", BigInteger),  # of one that a worker stored
    Index("ix_jobs_created_at", "created_at"),
    _partial("ix_jobs_active", "worker", where=ACTIVE),
    _partial("ix_jobs_held", "batch_id", "model", "tenant", "rank", "created_at", where=HELD),
    _partial("ix_jobs_listed", "created_at", where=LISTED),
    _partial("ix_jobs_of_tenant", "tenant", "created_at", where=LISTED),
    _partial("ix_jobs_of_model", "model", "created_at", where=LISTED),
    _partial("ix_jobs_unsuccessful", "created_at", "status", where=UNSUCCESSFUL),
    _partial("ix_jobs_ended", "finished_at", where=ENDED),
    _partial(
        "ix_jobs_usage",
        *("day", "model", "key_name", "prompt_tokens", "cached_tokens", "completion_tokens"),
        where=ENDED,
    ),
    _partial("ix_jobs_spent", "key_name", "finished_at", where=SPENT),
    _partial("ix_jobs_of_batch", "batch_id", "status", where=IN_BATCH),
    _partial("ix_jobs_lines", "batch_id", "created_at", where=LINE),
    _partial("ix_jobs_kept", "created_at", where=KEPT),
    _partial("ix_jobs_transient", "finished_at", where=TRANSIENT),
    _partial("ix_jobs_unannounced", "finished_at", where=UNANNOUNCED),
    _partial(
        "ix_jobs_idempotency_key",
        "tenant",
        "idempotency_key",
        where=text("idempotency_key IS NOT NULL"),
        unique=True,
    ),
)

job_contents = Table(
    "job_contents",
    metadata,
    Column("job_id", Text, ForeignKey("jobs.id"), primary_key=True),
    Column("prompt", Text),  # see `transcripts`; null with `store: false`
    Column("answer", Text),
    Column("request", Text, nullable=False),
    Column("metadata", Text, nullable=False),
    Column("options", Text, nullable=False),  # what its dialect needs to word the answer
    Column("outcome", Text),
)

past_attempts = Table(
    "past_attempts",
    metadata,
    Column("job_id", Text, ForeignKey("jobs.id"), primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("worker", Text, nullable=False),
    Column("started_at", Timestamp, nullable=False),
    Column("ended_at", Timestamp, nullable=False),
    Column("ending", Text, nullable=False),
)

# An index of `job_contents.metadata`: the SHA-256 of each pair.
job_labels = Table(
    "job_labels",
    metadata,
    Column("job_id", Text, ForeignKey("jobs.id"), primary_key=True),
    Column("label", Text, primary_key=True),
    # Copies of the job's, so that a page is found in the index alone.
    Column("tenant", Text, nullable=False),
    Column("created_at", Timestamp, nullable=False),
    Index("ix_job_labels_label", "label", "created_at", "tenant"),
)

checkpoints = Table(
    "checkpoints",
    metadata,
    Column("job_id", Text, ForeignKey("jobs.id"), primary_key=True),
    Column("attempt", Integer, primary_key=True),
    Column("position", Integer, primary_key=True),  # how many of the job's deltas come before
    Column("deltas", Text, nullable=False),
)

images = Table(
    "images",
    metadata,
    Column("sha256", Text, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

job_images = Table(
    "job_images",
    metadata,
    Column("job_id", Text, ForeignKey("jobs.id"), primary_key=True),
    Column("sha256", Text, ForeignKey("images.sha256"), primary_key=True),
    Index("ix_job_images_sha256", "sha256"),
)

workers = Table(
    "workers",
    metadata,
    Column("id", Text, primary_key=True),
    Column("model", Text, nullable=False),
    Column("source", Text, nullable=False),  # the name or folder that it was started with
    Column("host", Text, nullable=False),
    Column("pid", Integer, nullable=False),
    Column("device", Text, nullable=False),
    Column("task", Text, nullable=False),
    Column("accepts_images", Boolean, nullable=False),
    Column("context_length", Integer, nullable=False),
    Column("slots", Integer, nullable=False),
    Column("kv_total", BigInteger, nullable=False),
    Column("state", Text, nullable=False),
    Column("running", Integer, nullable=False),
    Column("kv_used", BigInteger, nullable=False),
    Column("started_at", Timestamp, nullable=False),
    Column("last_seen", Timestamp, nullable=False),
)

api_keys = Table(
    "api_keys",
    metadata,
    Column("name", Text, primary_key=True),
    Column("sha256", Text, nullable=False),
    Column("admin", Boolean, nullable=False),
    Column("requests_per_minute", BigInteger),
    Column("tokens_per_minute", BigInteger),
    Column("max_in_flight", BigInteger),
    Column("created_at", Timestamp, nullable=False),
    Column("revoked_at", Timestamp),
)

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

webhook_endpoints = Table(
    "webhook_endpoints",
    metadata,
    Column("id", Text, primary_key=True),
    Column("tenant", Text, nullable=False),
    Column("settings", Text, nullable=False),
    Column("secret", Text, nullable=False),
    Column("old_secret", Text),
    Column("old_secret_until", Timestamp),
    Column("created_at", Timestamp, nullable=False),
    Column("updated_at", Timestamp, nullable=False),
    Index("ix_webhook_endpoints_of_tenant", "tenant", "created_at"),
)

# Events that have yet to reach their endpoint.
webhook_deliveries = Table(
    "webhook_deliveries",
    metadata,
    Column("id", Text, primary_key=True),
    Column("endpoint_id", Text, nullable=False),
    Column("event", Text, nullable=False),
    Column("failures", Integer, nullable=False),
)

tasks = Table(
    "tasks",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("subject", Text, primary_key=True),
    Column("tenant", Text, nullable=False),
    Column("due_at", Timestamp, nullable=False),
    Column("leased", Boolean, nullable=False),  # until `due_at`
    Column("lease", BigInteger, nullable=False),  # rises each time that it is handed out
    Index("ix_tasks_due_at", "kind", "due_at"),
)
