"""The tables. They may change by migration; the views that migrations define are what is stable."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Float,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    text,
)

from radixq_shared.store.clock import Timestamp

metadata = MetaData(
    naming_convention={"pk": "pk_%(table_name)s", "fk": "fk_%(table_name)s_%(column_0_name)s"}
)

_UNFINISHED = text("finished_at IS NULL")
_TRANSIENT = text("keep = false")

# A job's small and busy state. It holds no content, and stays when the content is purged.
jobs = Table(
    "jobs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("tenant", Text, nullable=False),
    Column("key_name", Text),
    Column("batch_id", Text),
    Column("endpoint", Text, nullable=False),
    Column("model", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("error_code", Text),
    Column("reply_to", Text),  # the inbox of the gateway that holds the client
    Column("dispatch", Integer, nullable=False),  # rises with each publish, to void older messages
    Column("confirmed", Boolean, nullable=False),  # the broker took the current dispatch
    Column("attempts", Integer, nullable=False),  # rises with each claim, to fence older owners
    Column("crashes", Integer, nullable=False),
    Column("worker", Text),
    Column("cancel_requested", Boolean, nullable=False),
    Column("created_at", Timestamp, nullable=False),
    Column("dispatched_at", Timestamp, nullable=False),
    Column("deadline", Timestamp, nullable=False),
    Column("started_at", Timestamp),  # of the latest attempt
    Column("finished_at", Timestamp),
    Column("prefill_ms", Float),  # from `started_at` to the first token
    Column("images", Integer, nullable=False),
    Column("prompt_tokens", BigInteger),
    Column("cached_tokens", BigInteger),
    Column("completion_tokens", BigInteger),
    Index("ix_jobs_created_at", "created_at"),
    Index("ix_jobs_unfinished", "worker", sqlite_where=_UNFINISHED, postgresql_where=_UNFINISHED),
)

# JSON in text columns: it escapes the NUL that PostgreSQL's text and jsonb would refuse.
job_contents = Table(
    "job_contents",
    metadata,
    Column("job_id", Text, ForeignKey("jobs.id"), primary_key=True),
    Column("keep", Boolean, nullable=False),
    Column("request", Text, nullable=False),
    Column("metadata", Text, nullable=False),
    Column("outcome", Text),
    Index(
        "ix_job_contents_transient", "job_id", sqlite_where=_TRANSIENT, postgresql_where=_TRANSIENT
    ),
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
    Column("host", Text, nullable=False),
    Column("pid", Integer, nullable=False),
    Column("device", Text, nullable=False),
    Column("accepts_images", Boolean, nullable=False),
    Column("context_length", Integer, nullable=False),
    Column("kv_total", BigInteger, nullable=False),
    Column("state", Text, nullable=False),
    Column("running", Integer, nullable=False),
    Column("kv_used", BigInteger, nullable=False),
    Column("started_at", Timestamp, nullable=False),
    Column("last_seen", Timestamp, nullable=False),
)
