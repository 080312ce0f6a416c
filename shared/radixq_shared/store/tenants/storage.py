"""What a tenant stores. It is added up from the content's own rows, so no write keeps a total."""

from sqlalchemy import Connection, text

# The view is the one definition, which operators can query too.
_STORED = text("SELECT stored_bytes FROM key_storage WHERE key_name = :name")


def measure(connection: Connection, key_name: str) -> int:
    """In bytes. It takes time in proportion to the number of things stored.

    The connection must be one for reading.
    """
    if is_postgresql := connection.dialect.name == "postgresql":
        # Compiling would take seconds. And if one tenant has most jobs, all would get its plan.
        connection.exec_driver_sql("BEGIN; SET LOCAL jit = off; SET LOCAL enable_seqscan = off")
    stored = connection.scalar(_STORED, {"name": key_name})
    if is_postgresql:
        connection.exec_driver_sql("COMMIT")
    return int(stored or 0)
