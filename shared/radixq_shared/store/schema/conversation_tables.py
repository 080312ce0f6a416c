"""Conversations that clients keep on the server. See `store/conversations/`."""

from sqlalchemy import Column, ForeignKey, Index, Integer, Table, Text

from radixq_shared.store.schema.base import metadata
from radixq_shared.store.sql.clock import Timestamp

# `conversations` is the name of a view of jobs.
stored_conversations = Table(
    "stored_conversations",
    metadata,
    Column("id", Text, primary_key=True),
    Column("tenant", Text, nullable=False),
    Column("metadata", Text, nullable=False),
    Column("created_at", Timestamp, nullable=False),
    Column("changed_at", Timestamp, nullable=False),  # retention counts from here
    Index("ix_stored_conversations_changed_at", "changed_at"),
    Index("ix_stored_conversations_tenant", "tenant"),
)

conversation_items = Table(
    "conversation_items",
    metadata,
    Column("conversation_id", Text, ForeignKey("stored_conversations.id"), primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("id", Text, nullable=False),
    Column("size", Integer, nullable=False),
    Column("item", Text),  # null once it is deleted; its row stays, so that a page can follow it
    Index("ix_conversation_items_id", "id", "conversation_id", unique=True),
)

pending_turns = Table(
    "pending_turns",
    metadata,
    Column("job_id", Text, primary_key=True),  # no foreign key, which older releases would trip on
    Column("conversation_id", Text, ForeignKey("stored_conversations.id"), nullable=False),
    Column("items", Text, nullable=False),  # the job's input
    Column("options", Text, nullable=False),  # what its dialect needs to make items of the reply
    Column("outcome", Text),  # the job's, if that has been purged
    Index("ix_pending_turns_conversation_id", "conversation_id"),
)
