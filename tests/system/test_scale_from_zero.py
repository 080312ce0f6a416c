"""A model that has never had a worker, under an autoscaler that only follows the gateway."""

import asyncio
import csv

import openai
import pytest

from benchmarks.autoscaling import day
from benchmarks.autoscaling.scaler import Scaler
from benchmarks.cluster import Cluster
from tests.support.declared_models import until
from tests.support.deployments import run_radixq
from tests.support.forks import Fork

pytestmark = pytest.mark.slow


async def test_requests_and_a_table_start_a_worker_and_idleness_stops_it(
    rabbitmq, postgresql, tmp_path
):
    table, output = tmp_path / "in.csv", tmp_path / "out.csv"
    table.write_text("text\none\ntwo\n")
    with Cluster(rabbitmq.url, postgresql.new_database(), tmp_path, Fork) as fleet:

        def radixq(*arguments):
            done = run_radixq(*arguments, RADIXQ_DATABASE=fleet.database_url)
            assert done.returncode == 0, done.stderr
            return done.stdout

        radixq("models", "set", fleet.model, "--idle-time", "1s")
        radixq("models", "set", "old")
        radixq("models", "retire", "old", "--redirect", fleet.model)
        gateway, _ = fleet.gateway("--worker-wait", 0), fleet.tasks()
        client = openai.AsyncOpenAI(base_url=f"{gateway.url}/v1", api_key="-", max_retries=0)
        flags = ("--prompt", "{text}", "--model", "old", "--max-tokens", 3, "--url", gateway.url)
        work = asyncio.gather(
            day.ask(client, fleet.model),
            day.ask(client, fleet.model, stream=True),
            asyncio.to_thread(radixq, "batch", table, "-o", output, *flags),
        )
        await until(lambda: work.done() or len(fleet.sql("SELECT id FROM jobs")) == 4)

        scaler = Scaler(fleet, [gateway], boot_seconds=0, flags=("--step-ms", 1))
        scaling = asyncio.create_task(scaler.run())
        plain, streamed, _ = await work
        assert (plain.error, streamed.error) == (None, None)
        rows = csv.DictReader(output.read_text(encoding="utf-8-sig").splitlines())
        assert [(len(row["answer"]), row["error"]) for row in rows] == [(3, "")] * 2

        await until(lambda: fleet.sql("SELECT DISTINCT state FROM workers") == [("stopped",)])
        scaling.cancel()
        await until(lambda: radixq("status").startswith("Healthy"))
