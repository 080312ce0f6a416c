"""The tasks on Celery, for a fleet. Each message is only a lease, so losing one loses nothing."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from celery import Celery
from kombu import Exchange, Queue
from kombu.exceptions import OperationalError

from radixq_gateway.tasks.runner import CONCURRENCY, Runner
from radixq_shared.broker import BrokerUnavailable
from radixq_shared.errors import first_line
from radixq_shared.store.schedule import Lease

log = logging.getLogger(__name__)

QUEUE = "radixq.tasks"


@asynccontextmanager
async def running_on_celery(runner: Runner, broker_url: str) -> AsyncIterator[None]:
    """A Celery worker in a thread, whose tasks run on this loop, and the schedule that feeds it."""
    app, loop = _app(broker_url), asyncio.get_running_loop()

    @app.task(name="radixq.run", shared=False)
    def run(kind: str, subject: str, number: int) -> None:
        try:
            asyncio.run_coroutine_threadsafe(
                runner.run(Lease(kind, subject, number)), loop
            ).result()
        except ConnectionError as error:
            log.warning("%s", first_line(error))

    async def send(lease: Lease) -> None:
        try:
            await asyncio.to_thread(run.apply_async, tuple(lease))
        except OperationalError as error:
            raise BrokerUnavailable(f"RabbitMQ is unavailable: {first_line(error)}") from error

    worker = app.WorkController(
        pool_cls="threads",
        concurrency=sum(CONCURRENCY.values()) + 2,
        without_gossip=True,
        without_heartbeat=True,
        without_mingle=True,
    )
    # Nothing that it holds needs saving, so it simply ends with the process.
    threading.Thread(target=worker.start, name="celery", daemon=True).start()
    async with runner.handing_out(send):
        yield


def _app(broker_url: str) -> Celery:
    app = Celery("radixq", broker=broker_url, set_as_current=False)
    queue = Queue(
        QUEUE, Exchange(QUEUE, type="topic"), QUEUE, queue_arguments={"x-queue-type": "quorum"}
    )
    app.conf.update(
        task_queues=[queue],
        task_default_queue=QUEUE,
        task_default_exchange=QUEUE,
        task_default_exchange_type="topic",
        task_serializer="json",
        accept_content=["json"],  # nothing from the broker is unpickled
        task_ignore_result=True,
        task_publish_retry=False,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_transport_options={"confirm_publish": True},
        worker_enable_remote_control=False,  # it needs transient queues, which RabbitMQ 4.3 refuses
    )
    return app
