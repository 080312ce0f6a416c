"""On PostgreSQL, a superuser may migrate the tables of radixq's own user."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, text

# For each table or view of ours, the statement that gives it to the owner of `jobs`, if that is
# another user. `ALTER TABLE` does for views too.
_HANDOVERS = text("""
    SELECT ours.oid,
           format('ALTER TABLE %s OWNER TO %s', ours.oid::regclass, jobs.relowner::regrole)
    FROM pg_class AS ours JOIN pg_class AS jobs USING (relnamespace)
    WHERE jobs.oid = to_regclass('jobs') AND ours.relkind IN ('r', 'v')
      AND pg_get_userbyid(ours.relowner) = current_user AND ours.relowner != jobs.relowner
""")


@contextmanager
def keeping_owner(connection: Connection) -> Iterator[None]:
    """Give what the block creates to the older tables' owner, or that user could not use it."""
    earlier = set(connection.scalars(_HANDOVERS))
    yield
    for oid, statement in connection.execute(_HANDOVERS).all():
        if oid not in earlier:
            connection.exec_driver_sql(statement, execution_options={"no_parameters": True})
