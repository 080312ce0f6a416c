"""Conversations that clients keep on the server, and the aliases of a worker's model."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

CONVERSATIONS = """
    VIEW conversations AS
    SELECT id, created_at, model, key_name, prompt, answer, history_id AS previous_id,
           conversation_id
    FROM jobs JOIN job_contents ON job_id = id
    WHERE content = 'kept'
"""
CONTENT = {
    "stored_conversations": ["metadata"],
    "conversation_items": ["item"],
    "pending_turns": ["items", "options", "outcome"],
}


def upgrade() -> None:
    op.add_column("workers", sa.Column("aliases", sa.Text))
    _create_tables()
    op.add_column("jobs", sa.Column("conversation_id", sa.Text))
    sharing = sa.text("conversation_id IS NOT NULL AND history_id IS NOT NULL")
    op.create_index(
        "ix_jobs_of_conversation",
        "jobs",
        ["conversation_id", "id"],
        sqlite_where=sharing,
        postgresql_where=sharing,
    )
    if op.get_bind().dialect.name == "postgresql":
        op.execute(f"CREATE OR REPLACE {CONVERSATIONS}")  # which keeps its grants
        _keep_no_deleted_content()
    else:
        op.execute("DROP VIEW conversations")
        op.execute(f"CREATE {CONVERSATIONS}")


def _create_tables() -> None:
    op.create_table(
        "stored_conversations",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("tenant", sa.Text, nullable=False),
        sa.Column("metadata", sa.Text, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("changed_at", sa.DateTime(timezone=True), nullable=False),
    )
    op.create_index("ix_stored_conversations_changed_at", "stored_conversations", ["changed_at"])
    op.create_table(
        "conversation_items",
        _conversation_id(primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("size", sa.Integer, nullable=False),
        sa.Column("item", sa.Text),
    )
    op.create_index(
        "ix_conversation_items_id", "conversation_items", ["id", "conversation_id"], unique=True
    )
    op.create_table(
        "pending_turns",
        sa.Column("job_id", sa.Text, primary_key=True),
        _conversation_id(primary_key=False),
        sa.Column("items", sa.Text, nullable=False),
        sa.Column("options", sa.Text, nullable=False),
        sa.Column("outcome", sa.Text),
    )
    op.create_index("ix_pending_turns_conversation_id", "pending_turns", ["conversation_id"])


def _conversation_id(primary_key: bool) -> sa.Column[str]:
    owner = sa.ForeignKey("stored_conversations.id")
    return sa.Column("conversation_id", sa.Text, owner, primary_key=primary_key, nullable=False)


def _keep_no_deleted_content() -> None:
    """Vacuum deleted rows promptly, and keep their content out of the planner's statistics."""
    settings = ", ".join(
        f"{prefix}autovacuum_vacuum_{name} = 0"
        for prefix in ("", "toast.")
        for name in ("threshold", "scale_factor")
    )
    for table, columns in CONTENT.items():
        no_samples = ", ".join(f"ALTER {column} SET STATISTICS 0" for column in columns)
        op.execute(f"ALTER TABLE {table} SET ({settings}), {no_samples}")
