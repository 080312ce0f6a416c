"""The record of what admins change, which operators read as `audit_log`.

A command and its admin route run the same operation, which takes a connection and an `Actor`. It
refuses with a `RequestError`, or makes the change and calls `record` in the same transaction.
"""

from dataclasses import dataclass
from typing import Literal

from sqlalchemy import Connection, insert

from radixq_shared.store.schema.audit_tables import audit_entries
from radixq_shared.store.sql import codec
from radixq_shared.store.sql.clock import now


@dataclass(frozen=True)
class Actor:
    name: str  # of an admin key, or `user@host` for a command
    via: Literal["api", "cli"]


def record(
    connection: Connection, actor: Actor, action: str, subject: str, /, **details: object
) -> None:
    """`action` is like `team.create`. Entries are kept for good, so give no secret or content."""
    entry = {"actor": actor.name, "via": actor.via, "action": action, "subject": subject}
    connection.execute(
        insert(audit_entries).values(changed_at=now(), details=codec.encode(details), **entry)
    )
