"""`python -m benchmarks.history`: reads and admission with a million stored requests."""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import httpx2

from benchmarks.cluster import Cluster
from benchmarks.history import filling
from benchmarks.servers import PostgreSQL, RabbitMQ
from radixq_shared.store.reports import read_only
from radixq_shared.store.tenants import keys

READS = 9
ADMISSIONS = 300
COLD_STARTS = 5
OVERVIEW = [f"/console/api/{name}" for name in ("overview", "activity?span=15m", "usage")]
REQUEST_LIST = "/console/api/requests"
BUSY_KEY, QUIET_KEY = filling.KEYS[0], filling.KEYS[-1]
NEWEST_BATCH, *_, OLDEST_BATCH = filling.BATCH_IDS


class Site:
    """A gateway and a stand-in worker, over that much history."""

    def __init__(self, cluster: Cluster, rows: int, days: float) -> None:
        self.cluster = cluster
        limited = keys.Quota(requests_per_minute=10**6, tokens_per_minute=10**9)
        with cluster.database.writing() as connection:
            self._secrets = {
                name: keys.create(connection, name, name == "admin", limited)
                for name in ("admin", *filling.KEYS)
            }
            tenants = {key.name: key.tenant for key in keys.read_all(connection)}
        if rows:
            filling.fill(cluster.database, rows, days, cluster.model, tenants)
        cluster.worker().wait_until_ready()
        self._gateway = cluster.gateway()
        self._http = httpx2.Client(base_url=self._gateway.url, timeout=60)

    def restart_gateway(self) -> None:
        """The new gateway has read no history yet."""
        self._gateway.stop()
        self._gateway = self.cluster.gateway()
        self._http.base_url = self._gateway.url
        self.get("/console/api/session")

    def open_overview(self) -> None:
        """The console's page makes these calls at once."""
        with ThreadPoolExecutor(len(OVERVIEW)) as pool:
            list(pool.map(self.get, OVERVIEW))

    def find(self, query: str) -> None:
        path = f"{REQUEST_LIST}?{query}"
        answer = self._http.get(path, headers=self._headers("admin")).raise_for_status()
        if not answer.json()["found"]:
            raise AssertionError(f"Nothing found for {query}")

    def get(self, path: str, key: str = "admin") -> None:
        self._http.get(path, headers=self._headers(key)).raise_for_status()

    def sql(self, query: str) -> None:
        if not read_only.query(self.cluster.database, query)[1]:
            raise AssertionError(f"No rows for {query}")

    def admit(self) -> float:
        """Milliseconds until a job is accepted. It returns once the job has ended too."""
        body = {"model": self.cluster.model, "prompt": "Hello", "max_tokens": 1}
        headers = self._headers(BUSY_KEY) | {"prefer": "respond-async"}
        start = time.perf_counter()
        answer = self._http.post("/v1/completions", json=body, headers=headers).raise_for_status()
        milliseconds = 1000 * (time.perf_counter() - start)
        self.get(f"{answer.headers['location']}?wait=30")
        return milliseconds

    def _headers(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {self._secrets[key]}"}


def _reads(site: Site) -> dict[str, Callable[[], None]]:
    [(job, request_id, day)] = site.cluster.sql(
        "SELECT id, request_id, day FROM request_log WHERE end_user = 'user-1' AND line IS NULL "
        "ORDER BY id || '' LIMIT 1"
    )
    [(custom_id,)] = site.cluster.sql(
        "SELECT custom_id FROM batch_results WHERE batch_id = :id AND line = 1", id=OLDEST_BATCH
    )
    chats, newest = "/v1/chat/completions", "ORDER BY created_at DESC LIMIT 100"
    paths = [
        f"{chats}/{job}",
        chats,
        f"{chats}?order=desc&after={job}",
        f"{chats}?order=desc&model={filling.RARE_MODEL}",
        f"{chats}?metadata[sample]=yes",
        f"{chats}?metadata[sample]=no",
        "/v1/jobs?limit=100",
        *(f"/v1/jobs?batch_id={id}" for id in (NEWEST_BATCH, OLDEST_BATCH)),
        *(f"/v1/jobs?status={status}" for status in ("queued", "running", "expired", "failed")),
    ]
    queries = [
        f"SELECT * FROM request_log WHERE id = '{job}'",
        f"SELECT * FROM request_log WHERE request_id = '{request_id}'",
        f"SELECT * FROM request_log WHERE custom_id = '{custom_id}'",
        "SELECT * FROM request_log WHERE end_user = 'user-1'",
        f"SELECT * FROM batch_results WHERE custom_id = '{custom_id}'",
        f"SELECT * FROM batch_results WHERE batch_id = '{NEWEST_BATCH}' AND error_code IS NOT NULL",
        f"SELECT * FROM conversations WHERE id = '{job}'",
        f"SELECT * FROM attempt_log WHERE id = '{job}'",
        f"SELECT * FROM request_log {newest}",
        f"SELECT * FROM conversations {newest}",
        f"SELECT * FROM request_log WHERE error_code IS NOT NULL {newest}",
        f"SELECT * FROM usage_daily WHERE day = '{day}'",
        "SELECT * FROM usage_daily",
        "SELECT model, sum(total_ms) FROM request_log GROUP BY model",
        "SELECT count(*) FROM conversations WHERE lower(prompt) LIKE '%nowhere%'",
    ]
    reads: dict[str, Callable[[], None]] = {query: partial(site.sql, query) for query in queries}
    for path in paths:
        for key in ("admin", BUSY_KEY, QUIET_KEY) if job not in path else ("admin",):
            reads[f"GET {path} as {key}"] = partial(site.get, path, key)
    for query in ("", *(f"text={id}" for id in (job, request_id, custom_id)), "end_user=user-1"):
        reads[f"GET {REQUEST_LIST}?{query}"] = partial(site.find, query)
    return reads | {"the console's overview": site.open_overview}


def _first_pages(site: Site) -> Iterator[tuple[float, float]]:
    for _ in range(COLD_STARTS):
        site.restart_gateway()
        yield _milliseconds(site.open_overview), _milliseconds(partial(site.find, ""))


def _milliseconds(call: Callable[[], None]) -> float:
    start = time.perf_counter()
    call()
    return 1000 * (time.perf_counter() - start)


@contextmanager
def _site(broker_url: str, database_url: str | None, rows: int, days: float) -> Iterator[Site]:
    with tempfile.TemporaryDirectory() as folder:
        url = database_url or f"sqlite:///{folder}/radixq.db"
        with Cluster(broker_url, url, Path(folder)) as cluster:
            yield Site(cluster, rows, days)


def _compare(empty: Site, full: Site) -> None:
    pages = zip(*_first_pages(full), strict=True)
    for name, times in zip(("overview", "request list"), pages, strict=True):
        print(f"{statistics.median(times):9.1f} ms  the console's {name}, on a new gateway")
    for name, read in _reads(full).items():
        print(f"{statistics.median(_milliseconds(read) for _ in range(READS)):9.1f} ms  {name}")
    pairs = [(empty.admit(), full.admit()) for _ in range(ADMISSIONS)]  # in turns, against drift
    for name, times in zip(("no history", "the history"), zip(*pairs, strict=True), strict=True):
        print(f"{statistics.median(times):9.1f} ms  admission with {name}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--days", type=float, default=30, help="over which they were made")
    parser.add_argument("--only", choices=("sqlite", "postgresql"))
    arguments = parser.parse_args()
    with RabbitMQ.running() as rabbitmq, PostgreSQL.running(fsync="on") as postgresql:
        for kind in [arguments.only] if arguments.only else ["sqlite", "postgresql"]:
            print(kind)
            urls = [postgresql.new_database() if kind == "postgresql" else None for _ in range(2)]
            with (
                _site(rabbitmq.url, urls[0], 0, 0) as empty,
                _site(rabbitmq.url, urls[1], arguments.rows, arguments.days) as full,
            ):
                _compare(empty, full)


if __name__ == "__main__":
    main()
