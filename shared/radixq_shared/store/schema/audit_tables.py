"""What admins changed. See `store/audit.py`."""

from sqlalchemy import BigInteger, Column, Integer, Table, Text

from radixq_shared.store.schema.base import metadata
from radixq_shared.store.sql.clock import Timestamp

audit_entries = Table(
    "audit_entries",
    metadata,
    # SQLite numbers rows only in a column whose type is INTEGER.
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("changed_at", Timestamp, nullable=False),
    Column("actor", Text, nullable=False),
    Column("via", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("subject", Text, nullable=False),
    Column("details", Text, nullable=False),  # a JSON object
)
