"""Alembic's entry point. `upgrade` supplies the connection and owns its transaction."""

from alembic import context

from radixq_shared.store.schema import metadata

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
    transactional_ddl=True,
)
context.run_migrations()
