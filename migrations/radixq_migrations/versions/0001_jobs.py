"""The first schema, and its views."""

from typing import Any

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
        sa.Column("rank", sa.Text),
        sa.Column("idempotency_key", sa.Text),
        sa.Column("endpoint", sa.Text, nullable=False),
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("lane", sa.Text, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("error_code", sa.Text),
        sa.Column("error_status", sa.Integer),
        sa.Column("content", sa.Text, nullable=False),
        sa.Column("reply_to", sa.Text),
        sa.Column("announce", sa.Boolean, nullable=False),
        sa.Column("dispatch", sa.Integer, nullable=False),
        sa.Column("confirmed", sa.Boolean, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("crashes", sa.Integer, nullable=False),
        sa.Column("worker", sa.Text),
        sa.Column("fingerprint", sa.Text),
        sa.Column("cancel_requested", sa.Boolean, nullable=False),
        sa.Column("created_at", timestamp, nullable=False),
        sa.Column("day", sa.Date, nullable=False),
        sa.Column("dispatched_at", timestamp, nullable=False),
        sa.Column("deadline", timestamp, nullable=False),
        sa.Column("started_at", timestamp),
        sa.Column("finished_at", timestamp),
        sa.Column("prefill_ms", sa.Float),
        sa.Column("choices", sa.Integer, nullable=False),
        sa.Column("images", sa.Integer, nullable=False),
        sa.Column("estimated_tokens", sa.BigInteger, nullable=False),
        sa.Column("prompt_tokens", sa.BigInteger),
        sa.Column("cached_tokens", sa.BigInteger),
        sa.Column("completion_tokens", sa.BigInteger),
        sa.Column("outcome_bytes", sa.BigInteger),
    )
    op.create_index(
        "ix_jobs_active", "jobs", ["worker"], **_where("finished_at IS NULL AND dispatch > 0")
    )
    op.create_index("ix_jobs_created_at", "jobs", ["created_at"])
    op.create_index(
        "ix_jobs_held",
        "jobs",
        ["batch_id", "model", "tenant", "rank", "created_at"],
        **_where("finished_at IS NULL AND dispatch = 0"),
    )
    op.create_index(
        "ix_jobs_idempotency_key",
        "jobs",
        ["tenant", "idempotency_key"],
        unique=True,
        **_where("idempotency_key IS NOT NULL"),
    )
    op.create_index("ix_jobs_kept", "jobs", ["created_at"], **_where("content = 'kept'"))
    op.create_index(
        "ix_jobs_of_batch", "jobs", ["batch_id", "status"], **_where("batch_id IS NOT NULL")
    )
    op.create_index("ix_jobs_listed", "jobs", ["created_at"], **_where("lane != 'batch'"))
    op.create_index(
        "ix_jobs_of_tenant", "jobs", ["tenant", "created_at"], **_where("lane != 'batch'")
    )
    op.create_index(
        "ix_jobs_of_model", "jobs", ["model", "created_at"], **_where("lane != 'batch'")
    )
    op.create_index(
        "ix_jobs_unsuccessful", "jobs", ["created_at", "status"], **_where("error_code IS NOT NULL")
    )
    op.create_index(
        "ix_jobs_ended", "jobs", ["finished_at"], **_where("completion_tokens IS NOT NULL")
    )
    op.create_index(
        "ix_jobs_usage",
        "jobs",
        ["day", "model", "key_name", "prompt_tokens", "cached_tokens", "completion_tokens"],
        **_where("completion_tokens IS NOT NULL"),
    )
    op.create_index(
        "ix_jobs_spent",
        "jobs",
        ["key_name", "finished_at"],
        **_where("key_name IS NOT NULL AND finished_at IS NOT NULL AND rank IS NULL"),
    )
    op.create_index(
        "ix_jobs_transient",
        "jobs",
        ["finished_at"],
        **_where("content = 'transient' AND batch_id IS NULL"),
    )
    op.create_index(
        "ix_jobs_unannounced",
        "jobs",
        ["finished_at"],
        **_where("announce = true AND finished_at IS NOT NULL"),
    )

    op.create_table(
        "job_contents",
        sa.Column("job_id", sa.Text, sa.ForeignKey("jobs.id"), primary_key=True),
        sa.Column("prompt", sa.Text),
        sa.Column("answer", sa.Text),
        sa.Column("request", sa.Text, nullable=False),
        sa.Column("metadata", sa.Text, nullable=False),
        sa.Column("options", sa.Text, nullable=False),
        sa.Column("outcome", sa.Text),
    )

    op.create_table(
        "past_attempts",
        sa.Column("job_id", sa.Text, sa.ForeignKey("jobs.id"), primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("worker", sa.Text, nullable=False),
        sa.Column("started_at", timestamp, nullable=False),
        sa.Column("ended_at", timestamp, nullable=False),
        sa.Column("ending", sa.Text, nullable=False),
    )

    op.create_table(
        "job_labels",
        sa.Column("job_id", sa.Text, sa.ForeignKey("jobs.id"), primary_key=True),
        sa.Column("label", sa.Text, primary_key=True),
        sa.Column("tenant", sa.Text, nullable=False),
        sa.Column("created_at", timestamp, nullable=False),
    )
    op.create_index("ix_job_labels_label", "job_labels", ["label", "created_at", "tenant"])

    op.create_table(
        "checkpoints",
        sa.Column("job_id", sa.Text, sa.ForeignKey("jobs.id"), primary_key=True),
        sa.Column("attempt", sa.Integer, primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("deltas", sa.Text, nullable=False),
    )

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
        sa.Column("source", sa.Text, nullable=False),
        sa.Column("host", sa.Text, nullable=False),
        sa.Column("pid", sa.Integer, nullable=False),
        sa.Column("device", sa.Text, nullable=False),
        sa.Column("task", sa.Text, nullable=False),
        sa.Column("accepts_images", sa.Boolean, nullable=False),
        sa.Column("context_length", sa.Integer, nullable=False),
        sa.Column("slots", sa.Integer, nullable=False),
        sa.Column("kv_total", sa.BigInteger, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("running", sa.Integer, nullable=False),
        sa.Column("kv_used", sa.BigInteger, nullable=False),
        sa.Column("started_at", timestamp, nullable=False),
        sa.Column("last_seen", timestamp, nullable=False),
    )

    op.create_table(
        "api_keys",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("sha256", sa.Text, nullable=False),
        sa.Column("admin", sa.Boolean, nullable=False),
        sa.Column("requests_per_minute", sa.BigInteger),
        sa.Column("tokens_per_minute", sa.BigInteger),
        sa.Column("max_in_flight", sa.BigInteger),
        sa.Column("created_at", timestamp, nullable=False),
        sa.Column("revoked_at", timestamp),
    )

    op.create_table(
        "files",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("tenant", sa.Text, nullable=False),
        sa.Column("filename", sa.Text, nullable=False),
        sa.Column("purpose", sa.Text, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("visible", sa.Boolean, nullable=False),
        sa.Column("created_at", timestamp, nullable=False),
        sa.Column("expires_at", timestamp),
    )
    op.create_index("ix_files_created_at", "files", ["created_at"])
    op.create_index("ix_files_expires_at", "files", ["expires_at"])
    op.create_index("ix_files_of_tenant", "files", ["tenant", "created_at"])

    op.create_table(
        "file_chunks",
        sa.Column("file_id", sa.Text, sa.ForeignKey("files.id"), primary_key=True),
        sa.Column("start", sa.BigInteger, primary_key=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )

    op.create_table(
        "batches",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("tenant", sa.Text, nullable=False),
        sa.Column("key_name", sa.Text),
        sa.Column("endpoint", sa.Text, nullable=False),
        sa.Column("input_file_id", sa.Text, nullable=False),
        sa.Column("completion_window", sa.Text, nullable=False),
        sa.Column("output_lifetime", sa.Integer),
        sa.Column("metadata", sa.Text, nullable=False),
        sa.Column("stage", sa.Text, nullable=False),
        sa.Column("cursor", sa.Integer, nullable=False),
        sa.Column("checked_bytes", sa.BigInteger, nullable=False),
        sa.Column("lines", sa.Integer, nullable=False),
        sa.Column("refused", sa.Integer, nullable=False),
        sa.Column("failures", sa.Integer, nullable=False),
        sa.Column("models", sa.Text, nullable=False),
        sa.Column("ending", sa.Text),
        sa.Column("errors", sa.Text, nullable=False),
        sa.Column("totals", sa.Text),
        sa.Column("output_file_id", sa.Text),
        sa.Column("error_file_id", sa.Text),
        sa.Column("created_at", timestamp, nullable=False),
        sa.Column("expires_at", timestamp, nullable=False),
        sa.Column("in_progress_at", timestamp),
        sa.Column("cancelling_at", timestamp),
        sa.Column("finalizing_at", timestamp),
        sa.Column("ended_at", timestamp),
    )
    op.create_index("ix_batches_error_file_id", "batches", ["error_file_id"])
    op.create_index("ix_batches_of_tenant", "batches", ["tenant", "created_at"])
    op.create_index("ix_batches_output_file_id", "batches", ["output_file_id"])
    op.create_index("ix_batches_stage", "batches", ["stage"])

    op.create_table(
        "batch_lines",
        sa.Column("batch_id", sa.Text, sa.ForeignKey("batches.id"), primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("custom_id", sa.Text, nullable=False),
        sa.Column("start", sa.BigInteger, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("job_id", sa.Text),
        sa.Column("refusal", sa.Text),
    )
    op.create_index(
        "ix_batch_lines_custom_id", "batch_lines", ["batch_id", "custom_id"], unique=True
    )

    op.create_table(
        "webhook_endpoints",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("tenant", sa.Text, nullable=False),
        sa.Column("settings", sa.Text, nullable=False),
        sa.Column("secret", sa.Text, nullable=False),
        sa.Column("old_secret", sa.Text),
        sa.Column("old_secret_until", timestamp),
        sa.Column("created_at", timestamp, nullable=False),
        sa.Column("updated_at", timestamp, nullable=False),
    )
    op.create_index("ix_webhook_endpoints_of_tenant", "webhook_endpoints", ["tenant", "created_at"])

    op.create_table(
        "webhook_deliveries",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("endpoint_id", sa.Text, nullable=False),
        sa.Column("event", sa.Text, nullable=False),
        sa.Column("failures", sa.Integer, nullable=False),
    )

    op.create_table(
        "tasks",
        sa.Column("kind", sa.Text, primary_key=True),
        sa.Column("subject", sa.Text, primary_key=True),
        sa.Column("tenant", sa.Text, nullable=False),
        sa.Column("due_at", timestamp, nullable=False),
        sa.Column("leased", sa.Boolean, nullable=False),
        sa.Column("lease", sa.BigInteger, nullable=False),
    )
    op.create_index("ix_tasks_due_at", "tasks", ["kind", "due_at"])

    _create_views()


def _create_views() -> None:
    op.execute(f"""
        CREATE VIEW request_log AS
        SELECT id, created_at, endpoint, model, key_name, batch_id, status, error_code, worker,
               attempts, images, prompt_tokens, cached_tokens, completion_tokens,
               {_ms_until("started_at")} AS queue_ms,
               {_ms_until("started_at")} + round(prefill_ms) AS first_token_ms,
               {_ms_until("finished_at")} AS total_ms,
               day, finished_at
        FROM jobs
    """)
    op.execute("""
        CREATE VIEW conversations AS
        SELECT id, created_at, model, key_name, prompt, answer
        FROM jobs JOIN job_contents ON job_id = id
        WHERE content = 'kept'
    """)
    op.execute("""
        CREATE VIEW usage_daily AS
        SELECT day, model, key_name, count(*) AS requests,
               CAST(sum(prompt_tokens) AS bigint) AS prompt_tokens,
               CAST(sum(cached_tokens) AS bigint) AS cached_tokens,
               CAST(sum(completion_tokens) AS bigint) AS completion_tokens
        FROM jobs
        WHERE completion_tokens IS NOT NULL
        GROUP BY day, model, key_name
    """)
    op.execute("""
        CREATE VIEW attempt_log AS
        SELECT job_id AS id, number AS attempt, worker, started_at, ended_at, ending
        FROM past_attempts
        UNION ALL
        SELECT id, attempts, worker, started_at, finished_at, status
        FROM jobs
        WHERE worker IS NOT NULL
    """)
    op.execute(f"""
        CREATE VIEW worker_status AS
        SELECT id AS worker, model, host, pid, device,
               CASE WHEN state = 'stopped' OR last_seen > {_seconds_ago(15)}
                    THEN state ELSE 'lost' END AS state,
               running, slots, kv_used, kv_total, started_at, last_seen
        FROM workers
    """)


def _where(condition: str) -> dict[str, Any]:
    return {"sqlite_where": sa.text(condition), "postgresql_where": sa.text(condition)}


def _ms_until(column: str) -> str:
    if op.get_bind().dialect.name == "sqlite":
        return f"round((julianday({column}) - julianday(created_at)) * 86400000)"
    return f"round(extract(epoch FROM {column} - created_at) * 1000)::double precision"


def _seconds_ago(seconds: int) -> str:
    if op.get_bind().dialect.name == "sqlite":
        return f"strftime('%Y-%m-%d %H:%M:%f', 'now', '-{seconds} seconds')"
    return f"statement_timestamp() - interval '{seconds} seconds'"
