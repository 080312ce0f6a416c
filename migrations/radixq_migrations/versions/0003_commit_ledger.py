"""A counter for each writer, which tells whether a commit whose answer was lost happened."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "commit_ledger",
        sa.Column("writer", sa.Text, nullable=False),
        sa.Column("commits", sa.BigInteger, nullable=False),
        sa.Column("last_seen", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("writer", name="pk_commit_ledger"),
    )
