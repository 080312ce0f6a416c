"""The history that jobs share when they continue a conversation. See `store/jobs/turns.py`."""

from sqlalchemy import BigInteger, Column, ForeignKey, Index, Table, Text

from radixq_shared.store.schema.base import metadata

turns = Table(
    "turns",
    metadata,
    Column("id", Text, primary_key=True),
    Column("parent_id", Text, ForeignKey("turns.id")),
    Column("root_id", Text, nullable=False),  # the first turn of its tree
    Column("messages", Text, nullable=False),
    Column("size", BigInteger),  # of `messages`; null from older releases
    Index("ix_turns_parent_id", "parent_id"),
)

turn_images = Table(
    "turn_images",
    metadata,
    Column("turn_id", Text, ForeignKey("turns.id"), primary_key=True),
    Column("sha256", Text, ForeignKey("images.sha256"), primary_key=True),
    Index("ix_turn_images_sha256", "sha256"),
)
