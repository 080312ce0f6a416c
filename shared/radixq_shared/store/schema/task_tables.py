"""Webhooks, and the schedule of background tasks."""

from sqlalchemy import BigInteger, Boolean, Column, Index, Integer, Table, Text

from radixq_shared.store.schema.base import metadata
from radixq_shared.store.sql.clock import Timestamp

webhook_endpoints = Table(
    "webhook_endpoints",
    metadata,
    Column("id", Text, primary_key=True),
    Column("tenant", Text, nullable=False),
    Column("settings", Text, nullable=False),
    Column("secret", Text, nullable=False),
    Column("old_secret", Text),
    Column("old_secret_until", Timestamp),
    Column("created_at", Timestamp, nullable=False),
    Column("updated_at", Timestamp, nullable=False),
    Index("ix_webhook_endpoints_of_tenant", "tenant", "created_at"),
)

# Events that have yet to reach their endpoint.
webhook_deliveries = Table(
    "webhook_deliveries",
    metadata,
    Column("id", Text, primary_key=True),
    Column("endpoint_id", Text, nullable=False),
    Column("event", Text, nullable=False),
    Column("failures", Integer, nullable=False),
)

tasks = Table(
    "tasks",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("subject", Text, primary_key=True),
    Column("tenant", Text, nullable=False),  # its owner, which for a webhook is the endpoint
    Column("due_at", Timestamp, nullable=False),
    Column("leased", Boolean, nullable=False),  # until `due_at`
    Column("lease", BigInteger, nullable=False),  # rises each time that it is handed out
    Index("ix_tasks_due_at", "kind", "due_at"),
)
