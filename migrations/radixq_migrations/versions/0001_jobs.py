"""Jobs, their content and images, workers, and the `request_log` view."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    timestamp = sa.DateTime(timezone=True)
    op.create_table(
        "jobs",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("tenant", sa.Text, nullable=False),
        sa.Column("key_name", sa.Text),
        sa.Column("batch_id", sa.Text),
        sa.Column("endpoint", sa.Text, nullable=False),
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("error_code", sa.Text),
        sa.Column("reply_to", sa.Text),
        sa.Column("dispatch", sa.Integer, nullable=False),
        sa.Column("confirmed", sa.Boolean, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("crashes", sa.Integer, nullable=False),
        sa.Column("worker", sa.Text),
        sa.Column("cancel_requested", sa.Boolean, nullable=False),
        sa.Column("created_at", timestamp, nullable=False),
        sa.Column("dispatched_at", timestamp, nullable=False),
        sa.Column("deadline", timestamp, nullable=False),
        sa.Column("started_at", timestamp),
        sa.Column("finished_at", timestamp),
        sa.Column("prefill_ms", sa.Float),
        sa.Column("images", sa.Integer, nullable=False),
        sa.Column("prompt_tokens", sa.BigInteger),
        sa.Column("cached_tokens", sa.BigInteger),
        sa.Column("completion_tokens", sa.BigInteger),
    )
    op.create_index("ix_jobs_created_at", "jobs", ["created_at"])
    _partial_index("ix_jobs_unfinished", "jobs", "worker", where="finished_at IS NULL")

    op.create_table(
        "job_contents",
        sa.Column("job_id", sa.Text, sa.ForeignKey("jobs.id"), primary_key=True),
        sa.Column("keep", sa.Boolean, nullable=False),
        sa.Column("request", sa.Text, nullable=False),
        sa.Column("metadata", sa.Text, nullable=False),
        sa.Column("outcome", sa.Text),
    )
    _partial_index("ix_job_contents_transient", "job_contents", "job_id", where="keep = false")

    op.create_table(
        "images",
        sa.Column("sha256", sa.Text, primary_key=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "job_images",
        sa.Column("job_id", sa.Text, sa.ForeignKey("jobs.id"), primary_key=True),
        sa.Column("sha256", sa.Text, sa.ForeignKey("images.sha256"), primary_key=True),
    )
    op.create_index("ix_job_images_sha256", "job_images", ["sha256"])

    op.create_table(
        "workers",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("host", sa.Text, nullable=False),
        sa.Column("pid", sa.Integer, nullable=False),
        sa.Column("device", sa.Text, nullable=False),
        sa.Column("accepts_images", sa.Boolean, nullable=False),
        sa.Column("context_length", sa.Integer, nullable=False),
        sa.Column("kv_total", sa.BigInteger, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("running", sa.Integer, nullable=False),
        sa.Column("kv_used", sa.BigInteger, nullable=False),
        sa.Column("started_at", timestamp, nullable=False),
        sa.Column("last_seen", timestamp, nullable=False),
    )

    op.execute(f"""
        CREATE VIEW request_log AS
        SELECT id, created_at, endpoint, model, key_name, batch_id, status, error_code, worker,
               attempts, images, prompt_tokens, cached_tokens, completion_tokens,
               {_ms_until("started_at")} AS queue_ms,
               {_ms_until("started_at")} + round(prefill_ms) AS first_token_ms,
               {_ms_until("finished_at")} AS total_ms
        FROM jobs
    """)


def _partial_index(name: str, table: str, column: str, where: str) -> None:
    condition = sa.text(where)
    op.create_index(name, table, [column], sqlite_where=condition, postgresql_where=condition)


def _ms_until(column: str) -> str:
    if op.get_bind().dialect.name == "sqlite":
        return f"round((julianday({column}) - julianday(created_at)) * 86400000)"
    return f"round(extract(epoch FROM {column} - created_at) * 1000)::double precision"
