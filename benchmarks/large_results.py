"""What fetching a large result costs a gateway: `python -m benchmarks.large_results`.

The result is that of `n=128`, `max_tokens=1500` and `top_logprobs=20`. While one client fetches
its job, another asks for /health every 10 ms.
"""

import argparse
import random
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import httpx2

from benchmarks.cluster import Cluster
from benchmarks.resident import peak_megabytes, reset_peak
from benchmarks.servers import PostgreSQL, RabbitMQ
from radixq_shared.ids import new_id
from radixq_shared.jobs import (
    Candidate,
    Choice,
    JobRequest,
    Outcome,
    Sampling,
    Status,
    TextPrompt,
    TokenLogprobs,
)
from radixq_shared.messages import Work
from radixq_shared.store import Database
from radixq_shared.store.jobs import lifecycle

TOKENS, TOP_LOGPROBS = 1500, 20


def store_result(database: Database, choices: int) -> str:
    """Complete a chat as a worker would, and return its id."""
    draw = random.Random(0)

    def entry(offset: int) -> TokenLogprobs:
        ids = [draw.randrange(50_000) for _ in range(1 + TOP_LOGPROBS)]
        chosen, *top = (Candidate(b"%x" % id, -10 * draw.random()) for id in ids)
        return TokenLogprobs(chosen, top, offset, ids)

    choice = Choice("word" * TOKENS, [*range(TOKENS)], [*map(entry, range(TOKENS))], "length")
    request = JobRequest([TextPrompt("Hello")], Sampling(n=choices, top_logprobs=TOP_LOGPROBS))
    id, endpoint = new_id("chatcmpl-"), "/v1/chat/completions"
    job = lifecycle.NewJob(id=id, endpoint=endpoint, model="m", pool="m", request=request)
    with database.writing() as connection:
        lifecycle.accept(connection, job)
        claim = lifecycle.claim(connection, Work(id, lifecycle.FIRST_DISPATCH), "worker")
        assert claim
        lifecycle.finish(connection, claim, Outcome(Status.COMPLETED, [choice] * choices))
    return id


def download(url: str) -> int:
    """Returns the body's size."""
    with httpx2.stream("GET", url, timeout=600) as response:
        return sum(map(len, response.raise_for_status().iter_raw()))


def measure(cluster: Cluster, choices: int) -> str:
    job_id = store_result(cluster.database, choices)
    gateway = cluster.gateway().wait_until_ready()
    reset_peak(gateway)
    idle, waits = peak_megabytes(gateway), []
    with ThreadPoolExecutor(1) as pool, httpx2.Client(base_url=gateway.url, timeout=600) as http:
        http.get("/health").raise_for_status()
        start, fetch = time.monotonic(), pool.submit(download, f"{gateway.url}/v1/jobs/{job_id}")
        while not fetch.done():
            asked = time.monotonic()
            http.get("/health").raise_for_status()
            waits.append(1000 * (time.monotonic() - asked))
            time.sleep(0.01)
    return (
        f"{fetch.result() / 1e6:.0f} MB in {time.monotonic() - start:.1f} s. "
        f"The gateway grew by {peak_megabytes(gateway) - idle:.0f} MB. /health took a median of "
        f"{statistics.median(waits):.0f} ms, and at most {max(waits):.0f} ms ({len(waits)} calls)."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--choices", type=int, default=128)
    choices = parser.parse_args().choices
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker = stack.enter_context(RabbitMQ.running())
        postgresql = stack.enter_context(PostgreSQL.running())
        urls = {"SQLite": f"sqlite:///{folder}/radixq.db", "PostgreSQL": postgresql.new_database()}
        for name, url in urls.items():
            with Cluster(broker.url, url, folder) as cluster:
                print(f"{name}: {measure(cluster, choices)}", flush=True)


if __name__ == "__main__":
    main()
