"""Who may call, what they own, and how much they may use."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ForeignKey,
    Index,
    Table,
    Text,
    false,
    text,
    true,
)

from radixq_shared.store.schema.base import metadata
from radixq_shared.store.schema.job_tables import jobs
from radixq_shared.store.sql.clock import Timestamp
from radixq_shared.store.sql.fixed_point import FixedPoint

# The `tenant` of jobs, files, batches and webhook endpoints is this id, which is never reused.
tenants = Table(
    "tenants",
    metadata,
    Column("id", Text, primary_key=True),
    Column("requests_per_minute", BigInteger),
    Column("tokens_per_minute", BigInteger),
    Column("max_in_flight", BigInteger),
    Column("max_stored_bytes", BigInteger),
    Column("team", Text),  # its name; the tenant of callers without a key has none
    # See `Team` for these.
    Column("is_implicit", Boolean, nullable=False, server_default=true()),
    Column("models", Text),  # a JSON list
    Column("monthly_budget", FixedPoint(6)),
    Column("suspended_at", Timestamp),
    # See `budgets` for these. The tally is a whole number, which may be too large for a BIGINT.
    Column("tally", Text),
    Column("tallied_until", Timestamp),
    Index("ix_tenants_team", "team", unique=True),
)

api_keys = Table(
    "api_keys",
    metadata,
    Column("name", Text, primary_key=True),
    Column("tenant", Text, ForeignKey("tenants.id")),
    Column("sha256", Text, nullable=False),
    Column("admin", Boolean, nullable=False),
    Column("metrics_only", Boolean, nullable=False, server_default=false()),
    Column("created_at", Timestamp, nullable=False),
    Column("revoked_at", Timestamp),
    Column("expires_at", Timestamp),
    Column("suspended_at", Timestamp),
    # After a rotation, the secret that was replaced works until the overlap ends.
    Column("previous_sha256", Text),
    Column("overlap_ends_at", Timestamp),
    # Limits are now in `tenants`. Gateways of the first release read these during an upgrade.
    Column("requests_per_minute", BigInteger),
    Column("tokens_per_minute", BigInteger),
    Column("max_in_flight", BigInteger),
    Index("ix_api_keys_tenant", "tenant"),
)

# It has one row. The secret is not hashed, because the command line has to print it.
admin_token = Table("admin_token", metadata, Column("secret", Text, primary_key=True))

# Batch lines that were sent with a key and are no longer held. No other query has this condition,
# so SQLite uses the index for no other query.
RELEASED_LINE = text("rank IS NOT NULL AND key_name IS NOT NULL AND dispatch != 0")
Index(
    "ix_jobs_released_lines",
    jobs.c.tenant,
    jobs.c.finished_at,
    sqlite_where=RELEASED_LINE,
    postgresql_where=RELEASED_LINE,
)
