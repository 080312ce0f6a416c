"""Who may call."""

from sqlalchemy import BigInteger, Boolean, Column, Table, Text

from radixq_shared.store.clock import Timestamp
from radixq_shared.store.schema.base import metadata

api_keys = Table(
    "api_keys",
    metadata,
    Column("name", Text, primary_key=True),
    Column("sha256", Text, nullable=False),
    Column("admin", Boolean, nullable=False),
    Column("requests_per_minute", BigInteger),
    Column("tokens_per_minute", BigInteger),
    Column("max_in_flight", BigInteger),
    Column("created_at", Timestamp, nullable=False),
    Column("revoked_at", Timestamp),
)
