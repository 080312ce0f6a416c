"""A record of what admins change."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.create_table(
        "audit_entries",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("changed_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("actor", sa.Text, nullable=False),
        sa.Column("via", sa.Text, nullable=False),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("subject", sa.Text, nullable=False),
        sa.Column("details", sa.Text, nullable=False),
    )
    details = "CAST(details AS jsonb)" if op.get_bind().dialect.name == "postgresql" else "details"
    op.execute(f"""
        CREATE VIEW audit_log AS
        SELECT id, changed_at, actor, via, action, subject, {details} AS details
        FROM audit_entries
    """)
