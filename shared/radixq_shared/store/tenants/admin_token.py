"""The admin token, which stands in for an admin's key until the first key is created.

It is in the database, so it is the same on every gateway and after a restart, and only someone who
could read the history there anyway can get it.
"""

from sqlalchemy import Connection, exists, select, update

from radixq_shared.store.schema.tenant_tables import admin_token, api_keys
from radixq_shared.store.tenants import keys


def read(connection: Connection) -> str | None:
    """None once a key exists."""
    token: str | None = connection.scalar(select(admin_token).where(~exists(api_keys.select())))
    return token


def rotate(connection: Connection) -> None:
    connection.execute(update(admin_token).values(secret=keys.new_secret()))
