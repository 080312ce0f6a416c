"""What a long conversation costs to store and to continue: `python -m benchmarks.conversations`.

One client chains responses with `previous_response_id`, through a real gateway and a stand-in
worker. Each line reports how much the database has grown, and the cost of the latest turns.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx2
import psutil
from sqlalchemy import Connection, text

from benchmarks.cluster import Cluster
from benchmarks.servers import PostgreSQL, RabbitMQ

QUESTION = "Question {:05}: and what would you say about this one, given all that came before it?"
ANSWER_TOKENS = 24
TIMED_SHARE = 10  # the last tenth of the turns is timed, or at least this many of them
MAX_TOKENS = 1 << 20
_DATABASE_BYTES = {
    "sqlite": "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
    "postgresql": "SELECT pg_database_size(current_database())",
}


def database_bytes(connection: Connection) -> int:
    """Indexes and free pages included."""
    return int(connection.execute(text(_DATABASE_BYTES[connection.dialect.name])).scalar_one())


class Conversation:
    def __init__(self, http: httpx2.Client, model: str) -> None:
        self._http = http
        self._model = model
        self._last_id: str | None = None
        self.turns = 0
        self.text_bytes = 0

    def extend_to(self, turns: int) -> None:
        while self.turns < turns:
            question = QUESTION.format(self.turns)
            body = {"model": self._model, "input": question, "max_output_tokens": ANSWER_TOKENS}
            body["previous_response_id"] = self._last_id
            response = self._http.post("/v1/responses", json=body).raise_for_status().json()
            self._last_id = response["id"]
            self.turns += 1
            self.text_bytes += len(question) + len(response["output"][0]["content"][0]["text"])


def measure(cluster: Cluster, lengths: list[int]) -> None:
    sizes = ("--context-length", MAX_TOKENS, "--kv-cache-tokens", MAX_TOKENS)
    cluster.worker("--step-ms", 0, *sizes).wait_until_ready()
    gateway = cluster.gateway()
    process = psutil.Process(gateway.process.pid)

    def stored() -> int:
        with cluster.database.reading() as connection:
            return database_bytes(connection)

    with httpx2.Client(base_url=gateway.url, timeout=600) as http:
        Conversation(http, cluster.model).extend_to(2)  # a warm-up
        conversation, empty = Conversation(http, cluster.model), stored()
        for length in sorted(lengths):
            conversation.extend_to(length - max(length // TIMED_SHARE, TIMED_SHARE))
            timed = length - conversation.turns
            cpu, start = sum(process.cpu_times()[:2]), time.perf_counter()
            conversation.extend_to(length)
            cpu, wall = sum(process.cpu_times()[:2]) - cpu, time.perf_counter() - start
            print(
                f"{length:6} {conversation.text_bytes / 1e3:8.0f} {(stored() - empty) / 1e3:10.0f}"
                f" {1e3 * cpu / timed:20.0f} {1e3 * wall / timed:16.0f}",
                flush=True,
            )


@contextmanager
def _database_url(kind: str, folder: str) -> Iterator[str]:
    if kind == "sqlite":
        yield f"sqlite:///{folder}/radixq.db"
    else:
        with PostgreSQL.running() as server:
            yield server.new_database()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database", choices=list(_DATABASE_BYTES), default="sqlite")
    parser.add_argument("--turns", nargs="+", type=int, default=[20, 200, 2_000])
    options = parser.parse_args()

    print(" turns  text kB  stored kB  gateway CPU ms/turn  latency ms/turn", flush=True)
    with (
        tempfile.TemporaryDirectory() as folder,
        RabbitMQ.running() as rabbitmq,
        _database_url(options.database, folder) as url,
        Cluster(rabbitmq.url, url, Path(folder)) as cluster,
    ):
        measure(cluster, options.turns)


if __name__ == "__main__":
    main()
