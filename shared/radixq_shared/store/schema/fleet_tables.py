"""The workers."""

from sqlalchemy import BigInteger, Boolean, Column, Integer, Table, Text

from radixq_shared.store.clock import Timestamp
from radixq_shared.store.schema.base import metadata

workers = Table(
    "workers",
    metadata,
    Column("id", Text, primary_key=True),
    Column("model", Text, nullable=False),
    Column("source", Text, nullable=False),  # the name or folder that it was started with
    Column("host", Text, nullable=False),
    Column("pid", Integer, nullable=False),
    Column("device", Text, nullable=False),
    Column("task", Text, nullable=False),
    Column("accepts_images", Boolean, nullable=False),
    Column("context_length", Integer, nullable=False),
    Column("slots", Integer, nullable=False),
    Column("kv_total", BigInteger, nullable=False),
    Column("state", Text, nullable=False),
    Column("running", Integer, nullable=False),
    Column("kv_used", BigInteger, nullable=False),
    Column("started_at", Timestamp, nullable=False),
    Column("last_seen", Timestamp, nullable=False),
)
