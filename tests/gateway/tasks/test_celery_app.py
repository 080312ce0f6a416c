import asyncio
import queue
import threading
from contextlib import closing

from celery.worker import WorkController

from radixq_gateway.tasks.celery_app import running_on_celery
from radixq_gateway.tasks.runner import TaskRunner
from radixq_shared.store import Store


async def test_a_worker_that_gives_up_is_reported_as_a_dead_thread(db, monkeypatch):
    """A role exits from `threading.excepthook`, and Celery by itself would never get there."""
    deaths = queue.Queue()
    monkeypatch.setattr(threading, "excepthook", deaths.put)
    monkeypatch.setattr(WorkController, "start", lambda _: None)
    with closing(Store(db.database)) as store:
        async with running_on_celery(TaskRunner(store, {}), "amqp://127.0.0.1:1", "fleet"):
            death = await asyncio.to_thread(deaths.get, timeout=30)
    assert (death.thread.name, str(death.exc_value)) == ("celery", "Celery's worker has stopped")
