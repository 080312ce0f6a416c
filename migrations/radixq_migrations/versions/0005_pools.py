"""Pools, what jobs need of them, and the usage of jobs that are interrupted."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    fleet = op.create_table(
        "fleet",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("oldest_usable_revision", sa.Text, nullable=False),
    )
    op.bulk_insert(fleet, [{"id": secrets.token_hex(16), "oldest_usable_revision": "0002"}])

    for name in ("pool", "fingerprint", "sampling_defaults"):
        op.add_column("workers", sa.Column(name, sa.Text))
    for table in ("workers", "jobs"):
        op.add_column(
            table, sa.Column("job_version", sa.Integer, nullable=False, server_default="1")
        )
    for name in ("pool", "task", "earlier_usage", "partial_usage"):
        op.add_column("jobs", sa.Column(name, sa.Text))
    op.add_column("workers", sa.Column("max_length", sa.BigInteger))
    op.add_column("jobs", sa.Column("min_length", sa.BigInteger))
    op.add_column("job_contents", sa.Column("request_digest", sa.Text))
