"""An index that gives a batch's lines in the order in which they are listed."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    line = sa.text("lane = 'batch'")
    op.create_index(
        "ix_jobs_lines",
        "jobs",
        ["batch_id", "created_at"],
        sqlite_where=line,
        postgresql_where=line,
    )
