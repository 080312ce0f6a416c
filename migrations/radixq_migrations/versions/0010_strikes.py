"""A count of the workers that were lost while they ran a job."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("strikes", sa.Integer, nullable=False, server_default="0"))
