"""The commit ledger, which tells a writer whether its last commit happened."""

from sqlalchemy import BigInteger, Column, Table, Text

from radixq_shared.store.schema.base import metadata
from radixq_shared.store.sql.clock import Timestamp

# One row for each process that writes. Every transaction of that process raises its counter.
commit_ledger = Table(
    "commit_ledger",
    metadata,
    Column("writer", Text, primary_key=True),
    Column("commits", BigInteger, nullable=False),
    Column("last_seen", Timestamp, nullable=False),
)
