"""The tasks on Celery, for a fleet. Each message is only a lease, so losing one loses nothing."""

import asyncio
import logging
import threading
import time
from collections.abc import AsyncIterator
from concurrent.futures import wait
from contextlib import asynccontextmanager

from celery import Celery
from celery.worker.consumer import Consumer
from kombu import Exchange, Queue
from kombu.exceptions import OperationalError

from radixq_gateway.tasks.celery_transport import transport_to
from radixq_gateway.tasks.runner import CONCURRENCY, TaskRunner
from radixq_shared.broker import BrokerUnavailable
from radixq_shared.broker.nodes import address, parse_nodes
from radixq_shared.errors import first_line
from radixq_shared.store.task_schedule import LEASE_SECONDS, Lease

log = logging.getLogger(__name__)


@asynccontextmanager
async def running_on_celery(
    runner: TaskRunner, broker_url: str, fleet_id: str
) -> AsyncIterator[None]:
    """A Celery worker in a thread, whose tasks run on this loop, and the schedule that feeds it.

    The queue and its exchange are named by the fleet's id, since a lease is valid in one database.
    """
    app, loop = _app(broker_url, f"radixq.tasks.{fleet_id}"), asyncio.get_running_loop()
    app.set_default()  # the pool's threads look their tasks up there
    stopping = threading.Event()
    under_way: set[asyncio.Task[None]] = set()

    async def run_on_the_loop(lease: Lease) -> None:
        if not stopping.is_set():
            under_way.add(task := asyncio.create_task(runner.run(lease)))
            task.add_done_callback(under_way.discard)
            await task

    @app.task(name="radixq.run", shared=False)
    def run(kind: str, subject: str, number: int) -> None:
        if stopping.is_set():
            return
        lease = Lease(kind, subject, number)
        running = asyncio.run_coroutine_threadsafe(run_on_the_loop(lease), loop)
        while not running.done() and not stopping.is_set():
            wait([running], timeout=0.5)
        if not running.cancel() and not running.cancelled() and (error := running.exception()):
            if not isinstance(error, ConnectionError):
                raise error
            log.warning("%s", first_line(error))

    async def send(lease: Lease) -> None:
        try:
            async with asyncio.timeout(LEASE_SECONDS):  # or leases would pile up in an outage
                await asyncio.to_thread(run.apply_async, tuple(lease))
        except TimeoutError:
            raise BrokerUnavailable("RabbitMQ did not answer in time") from None
        except OperationalError as error:
            raise BrokerUnavailable(f"RabbitMQ is unavailable: {first_line(error)}") from error

    worker = app.WorkController(
        pool_cls="threads",
        consumer_cls=_Consumer,
        concurrency=sum(most for most, _ in CONCURRENCY.values()) + 2,
        without_gossip=True,
        without_heartbeat=True,
        without_mingle=True,
    )

    def work() -> None:
        worker.start()  # it logs an error that it cannot recover from, and returns
        if not stopping.is_set():
            raise RuntimeError("Celery's worker has stopped")  # which ends the process

    # The worker holds only leases, which run out, so it can end with the process.
    threading.Thread(target=work, name="celery", daemon=True).start()
    try:
        async with runner.handing_out(send):
            yield
    finally:
        stopping.set()
        for task in under_way:  # or a task would go on after the store has closed
            task.cancel()
        await asyncio.gather(*under_way, return_exceptions=True)


class _Consumer(Consumer):
    class Blueprint(Consumer.Blueprint):  # type: ignore[misc,valid-type]
        # No task is delayed. That step declares 28 queues, and stalls if their node is down.
        default_steps = [  # noqa: RUF012
            step for step in Consumer.Blueprint.default_steps if "DelayedDelivery" not in step
        ]


def _app(broker_url: str, name: str) -> Celery:
    app, nodes = Celery("radixq", set_as_current=False), parse_nodes(broker_url)
    queue = Queue(
        name, Exchange(name, type="topic"), name, queue_arguments={"x-queue-type": "quorum"}
    )
    app.conf.update(
        task_queues=[queue],
        task_default_queue=name,
        task_default_exchange=name,
        task_default_exchange_type="topic",
        task_serializer="json",
        accept_content=["json"],  # nothing from the broker is unpickled
        task_ignore_result=True,
        # A pooled connection is found dead only when it is used, and an election takes a moment.
        task_publish_retry_policy={
            "max_retries": 8,
            "interval_start": 0,
            "interval_step": 0,
            "errback": lambda *_: time.sleep(0.4),
        },
        broker_url=f"amqp://{address(nodes[0])}",  # only for the log
        broker_transport=transport_to(nodes),
        broker_heartbeat=nodes[0].heartbeat,
        broker_channel_error_retry=True,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        worker_enable_remote_control=False,  # it needs transient queues, which RabbitMQ 4.3 refuses
    )
    return app
