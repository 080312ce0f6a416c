"""Declared models, the demand for each model, and what jobs need for cold starts and splits."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.create_table(
        "models",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("input_price", sa.BigInteger),
        sa.Column("cached_price", sa.BigInteger),
        sa.Column("output_price", sa.BigInteger),
        sa.Column("batch_discount", sa.BigInteger),
        sa.Column("task", sa.Text),
        sa.Column("cold_start_timeout", sa.Float),
        sa.Column("idle_time", sa.Float),
        sa.Column("min_workers", sa.Integer),
        sa.Column("max_workers", sa.Integer),
        sa.Column("jobs_per_worker", sa.BigInteger),
        sa.Column("split", sa.Text),
        sa.Column("retired_at", sa.DateTime(timezone=True)),
        sa.Column("redirect", sa.Text),
    )
    op.create_table(
        "model_demand",
        sa.Column("model", sa.Text, primary_key=True),
        sa.Column("demand", sa.Text, nullable=False),
        sa.Column("measured_at", sa.DateTime(timezone=True), nullable=False),
    )
    op.add_column("jobs", sa.Column("open_options", sa.Text))
    op.add_column("jobs", sa.Column("requested_model", sa.Text))
