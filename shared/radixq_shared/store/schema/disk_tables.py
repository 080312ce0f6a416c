"""What a full disk needs. See `store/sql/disk/`."""

from sqlalchemy import Column, String, Table

from radixq_shared.store.schema.base import metadata

# Rows that only take up pages: PostgreSQL's reserve, and SQLite's way to overwrite free pages.
# A longer column would bring a TOAST table, whose index needs room even to be truncated.
padding = Table("padding", metadata, Column("zeros", String(420), nullable=False))
