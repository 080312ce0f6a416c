"""Turns, so that the jobs of one conversation share its history."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

CONVERSATIONS = """
    VIEW conversations AS
    SELECT id, created_at, model, key_name, prompt, answer, history_id AS previous_id
    FROM jobs JOIN job_contents ON job_id = id
    WHERE content = 'kept'
"""


def upgrade() -> None:
    _create_turns()
    _refer_from_jobs()
    if op.get_bind().dialect.name == "postgresql":
        op.execute(f"CREATE OR REPLACE {CONVERSATIONS}")  # which keeps its grants
        _keep_no_deleted_content()
    else:
        op.execute("DROP VIEW conversations")
        op.execute(f"CREATE {CONVERSATIONS}")


def _create_turns() -> None:
    op.create_table(
        "turns",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("parent_id", sa.Text, sa.ForeignKey("turns.id")),
        sa.Column("root_id", sa.Text, nullable=False),
        sa.Column("messages", sa.Text, nullable=False),
    )
    op.create_index("ix_turns_parent_id", "turns", ["parent_id"])
    op.create_table(
        "turn_images",
        sa.Column("turn_id", sa.Text, sa.ForeignKey("turns.id"), primary_key=True),
        sa.Column("sha256", sa.Text, sa.ForeignKey("images.sha256"), primary_key=True),
    )
    op.create_index("ix_turn_images_sha256", "turn_images", ["sha256"])


def _refer_from_jobs() -> None:
    for column in ("history_id", "turn_id"):
        # Alembic would rebuild the table to add a foreign key on SQLite.
        op.execute(
            f"ALTER TABLE jobs ADD COLUMN {column} TEXT "
            f"CONSTRAINT fk_jobs_{column} REFERENCES turns (id)"
        )
    partly_purged = "content = 'purged' AND (history_id IS NOT NULL OR turn_id IS NOT NULL)"
    for name, column, condition in (
        ("ix_jobs_history_id", "history_id", "history_id IS NOT NULL"),
        ("ix_jobs_turn_id", "turn_id", "turn_id IS NOT NULL"),
        ("ix_jobs_partly_purged", "id", partly_purged),
    ):
        where = sa.text(condition)
        op.create_index(name, "jobs", [column], sqlite_where=where, postgresql_where=where)


def _keep_no_deleted_content() -> None:
    """Vacuum deleted turns promptly, and keep their messages out of the planner's statistics."""
    settings = ", ".join(
        f"{prefix}autovacuum_vacuum_{name} = 0"
        for prefix in ("", "toast.")
        for name in ("threshold", "scale_factor")
    )
    op.execute(f"ALTER TABLE turns SET ({settings})")
    op.execute("ALTER TABLE turns ALTER messages SET STATISTICS 0")
