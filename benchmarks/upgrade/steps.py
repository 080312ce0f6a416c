"""The operator's part. Each step here is a step in docs/how-to/upgrade-a-fleet.md."""

import asyncio
import json
import sqlite3
from contextlib import closing

from pika import URLParameters

from benchmarks.cluster import Cluster
from benchmarks.processes import Role
from radixq_shared.broker import Lane
from radixq_shared.broker.amqp import Connection

WORKER_FLAGS = ("--max-running", 24, "--step-ms", 10)
KEY_NAME = "application"


class Operator:
    """`old` and `new` are the two releases' processes, on one broker and one database."""

    def __init__(self, old: Cluster, new: Cluster) -> None:
        self.api_key = ""
        self.gateways: list[Role] = []  # those that the load balancer sends requests to
        self._old, self._new = old, new

    async def start_the_first_release(self) -> None:
        old = self._old
        self.api_key = await _radixq(old, "keys", "create", KEY_NAME, "--max-in-flight", 10_000)
        self._old_workers = [old.worker(*WORKER_FLAGS) for _ in range(2)]
        self._old_gateways = [old.gateway() for _ in range(2)]
        self._old_tasks = old.tasks()
        await asyncio.to_thread(old.wait_until_ready)
        self.gateways += self._old_gateways

    async def migrate(self) -> None:
        await _radixq(self._new, "db", "upgrade")

    async def start_a_new_gateway_and_worker(self) -> None:
        self._new.worker(*WORKER_FLAGS)
        await self._add_gateway()

    async def replace_the_gateways_and_tasks(self) -> None:
        first, second = self._old_gateways
        await self._remove_gateway(first)
        self._new.tasks()
        await self._add_gateway()
        await asyncio.gather(self._remove_gateway(second), _stop(self._old_tasks))
        self.api_key = await _radixq(self._new, "keys", "rotate", KEY_NAME, "--overlap", "1h")
        await asyncio.sleep(1.5)  # until every gateway knows the new key

    async def stop_the_old_workers(self) -> None:
        for worker in self._old_workers:
            while not await self._is_idle(worker):  # noqa: ASYNC110
                await asyncio.sleep(0.5)
            await _stop(worker)

    async def delete_the_old_queues(self) -> None:
        database = str(self._old.database.url.database).rpartition("/")[2]
        tasks = f"radixq.tasks.{database}"
        connection = Connection(URLParameters(self._old.broker_url))
        await connection.opened()
        channel = await connection.channel()
        for queue in [*(f"radixq.work.{lane}.{self._old.model}" for lane in Lane), tasks]:
            # The declaration fails if the name is wrong.
            await connection.call(channel.queue_declare, queue=queue, passive=True)
            await connection.call(channel.queue_delete, queue=queue)
        await connection.call(channel.exchange_delete, exchange=tasks)
        await connection.close()

    async def vacuum(self) -> None:
        if self._new.database.is_sqlite:
            await asyncio.to_thread(self._vacuum)

    async def _add_gateway(self) -> None:
        """It gets requests once every new process is ready, the worker included."""
        gateway = self._new.gateway()
        await asyncio.to_thread(self._new.wait_until_ready)
        self.gateways.append(gateway)

    async def _remove_gateway(self, gateway: Role) -> None:
        self.gateways.remove(gateway)
        await asyncio.sleep(0.5)  # for requests that are on their way to it
        await _stop(gateway)

    async def _is_idle(self, worker: Role) -> bool:
        status = json.loads(await _radixq(self._new, "status", "--format", "json"))
        [running] = [w["running"] for w in status["workers"] if w["id"] == worker.worker_id]
        return not running

    def _vacuum(self) -> None:
        with closing(sqlite3.connect(str(self._new.database.url.database), 30)) as connection:
            connection.execute("VACUUM")


STEPS = (
    Operator.migrate,
    Operator.start_a_new_gateway_and_worker,
    Operator.replace_the_gateways_and_tasks,
    Operator.stop_the_old_workers,
    Operator.delete_the_old_queues,
    Operator.vacuum,
)


async def _radixq(cluster: Cluster, *arguments: object) -> str:
    return (await asyncio.to_thread(cluster.run, *arguments)).strip()


async def _stop(role: Role) -> None:
    if status := await asyncio.to_thread(role.stop):
        raise RuntimeError(f"A process exited with status {status}; see {role.log}")
