"""Tenants as rows, rotation, keys for metrics, the admin token, and an index for pacing batches."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    if op.get_bind().dialect.name == "postgresql":
        # This and the next revisions alter these. Taking them late could deadlock a running fleet.
        op.execute("LOCK TABLE api_keys, workers, batches, jobs, job_contents")
    op.create_table(
        "tenants",
        sa.Column("id", sa.Text),
        sa.Column("requests_per_minute", sa.BigInteger),
        sa.Column("tokens_per_minute", sa.BigInteger),
        sa.Column("max_in_flight", sa.BigInteger),
        sa.PrimaryKeyConstraint("id", name="pk_tenants"),
    )
    tenant = sa.Column("tenant", sa.Text, sa.ForeignKey("tenants.id"))
    op.add_column("api_keys", tenant, inline_references=True)
    for column in (
        sa.Column("metrics_only", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("previous_sha256", sa.Text),
        sa.Column("overlap_ends_at", sa.DateTime(timezone=True)),
    ):
        op.add_column("api_keys", column)

    # Stored rows already name their tenant as `default` or `key:NAME`, so those become the ids.
    op.execute("INSERT INTO tenants (id) VALUES ('default')")
    op.execute(
        "INSERT INTO tenants (id, requests_per_minute, tokens_per_minute, max_in_flight) "
        "SELECT 'key:' || name, requests_per_minute, tokens_per_minute, max_in_flight FROM api_keys"
    )
    op.execute("UPDATE api_keys SET tenant = 'key:' || name")

    admin_token = op.create_table(
        "admin_token",
        sa.Column("secret", sa.Text),
        sa.PrimaryKeyConstraint("secret", name="pk_admin_token"),
    )
    op.bulk_insert(admin_token, [{"secret": f"rq-{secrets.token_urlsafe(32)}"}])

    released = sa.text("rank IS NOT NULL AND key_name IS NOT NULL AND dispatch != 0")
    op.create_index(
        "ix_jobs_released_lines",
        "jobs",
        ["tenant", "finished_at"],
        sqlite_where=released,
        postgresql_where=released,
    )
