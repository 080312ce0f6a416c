"""Connecting a role to the broker and the database. The stack closes both when the role stops."""

import asyncio
import logging
from contextlib import AsyncExitStack, closing

import radixq_migrations
from radixq_shared.broker import Broker, RabbitBroker
from radixq_shared.errors import CommandError
from radixq_shared.settings import Backends
from radixq_shared.store import Database, Store

log = logging.getLogger(__name__)


async def connect_to_fleet(stack: AsyncExitStack, backends: Backends) -> tuple[Store, Broker]:
    """A fleet needs RabbitMQ, and a database that has been migrated."""
    if not backends.broker_urls:
        raise CommandError(
            "Separate gateways and workers meet at RabbitMQ: give --broker amqp://..., "
            "or run both in one with `radixq serve`."
        )
    broker = await RabbitBroker.connect(backends.broker_urls)
    stack.push_async_callback(broker.close)
    database = stack.enter_context(closing(Database(backends.database_url)))
    await asyncio.to_thread(radixq_migrations.require_current, database)
    return open_store(stack, database), broker


def open_store(stack: AsyncExitStack, database: Database) -> Store:
    log.info("Storing requests in %s", database)
    return stack.enter_context(closing(Store(database)))
