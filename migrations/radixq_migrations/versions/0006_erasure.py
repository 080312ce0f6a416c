"""Batches' idempotency keys and purging, and fewer copies of deleted content in PostgreSQL."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

CONTENT = {
    "job_contents": [
        "prompt",
        "answer",
        "request",
        "metadata",
        "options",
        "outcome",
        "request_digest",
    ],
    "job_labels": ["label"],
    "checkpoints": ["deltas"],
    "images": ["data"],
    "files": ["filename"],
    "file_chunks": ["data"],
    "batches": ["metadata", "request_digest"],
    "batch_lines": ["custom_id", "refusal"],
}


def upgrade() -> None:
    op.add_column("batches", sa.Column("idempotency_key", sa.Text))
    op.add_column("batches", sa.Column("request_digest", sa.Text))
    op.add_column("batches", sa.Column("purged_at", sa.DateTime(timezone=True)))
    op.create_index(
        "ix_batches_idempotency_key", "batches", ["tenant", "idempotency_key"], unique=True
    )
    op.create_index("ix_batches_input_file_id", "batches", ["input_file_id"])
    unpurged = sa.text("purged_at IS NULL")
    op.create_index(
        "ix_batches_unpurged",
        "batches",
        ["ended_at"],
        sqlite_where=unpurged,
        postgresql_where=unpurged,
    )
    _erase_leftovers()
    if op.get_bind().dialect.name == "postgresql":
        for table, columns in CONTENT.items():
            _vacuum_promptly(table)
            _keep_no_samples(table, columns)


def _erase_leftovers() -> None:
    """What the first release kept of batches whose files are gone. A rank hashes its prompt."""
    op.execute("""
        UPDATE batches SET metadata = '{}', purged_at = ended_at
        WHERE ended_at IS NOT NULL AND NOT EXISTS (
            SELECT 1 FROM files WHERE files.id IN (input_file_id, output_file_id, error_file_id)
        )
    """)
    op.execute("UPDATE jobs SET rank = '' WHERE content = 'purged' AND rank != ''")


def _vacuum_promptly(table: str) -> None:
    """By default, deleted rows stay until they are a fifth of their table."""
    settings = ", ".join(
        f"{prefix}autovacuum_vacuum_{name} = 0"
        for prefix in ("", "toast.")
        for name in ("threshold", "scale_factor")
    )
    op.execute(f"ALTER TABLE {table} SET ({settings})")


def _keep_no_samples(table: str, columns: list[str]) -> None:
    """ANALYZE copies some values of each column into `pg_statistic`, where they outlive the row."""
    for column in columns:
        op.execute(f"ALTER TABLE {table} ALTER {column} SET STATISTICS 0")
    if op.get_bind().scalar(sa.text("SELECT has_table_privilege('pg_statistic', 'DELETE')")):
        op.execute(f"""
            DELETE FROM pg_statistic USING pg_attribute
            WHERE starelid = '{table}'::regclass AND attrelid = starelid AND attnum = staattnum
              AND attstattarget = 0
        """)
