"""A platform team runs a fleet through the admin routes alone, and its users through the SDK."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from itertools import cycle, islice

import httpx2
import openai
import pytest

from benchmarks.cluster import Cluster
from tests.support import batches
from tests.support.credentials import admin_token, bearer
from tests.support.forks import Fork
from tests.support.servers import eventually

pytestmark = [pytest.mark.slow, pytest.mark.long]

CHAT = {"input_price": "0.10", "cached_price": "0.02", "output_price": "0.40"}
BUDGET = Decimal("0.0001")


class Team:
    """It keeps its own account, from the usage in the answers that it gets."""

    def __init__(self, name, gateways, key):
        self.name, self.costs, self.usage = name, [], Counter()
        self.clients = [openai.OpenAI(base_url=f"{g.url}/v1", api_key=key) for g in gateways]
        self.client = self.clients[0]

    def ask(self, model, client=None, stream=False):
        messages = [{"role": "user", "content": f"A secret of {self.name}"}]
        create = (client or self.client).chat.completions.create
        options = {"model": model, "messages": messages, "max_tokens": 8}
        if stream:
            *_, answer = create(**options, stream=True, stream_options={"include_usage": True})
        else:
            answer = create(**options)
        self.count(answer.usage.to_dict())
        return answer

    def count(self, usage, share=1):
        prompt, completion = usage["prompt_tokens"], usage["completion_tokens"]
        cached = usage["prompt_tokens_details"]["cached_tokens"]
        amounts = zip((prompt - cached, cached, completion), CHAT.values(), strict=True)
        self.costs.append(sum(n * Decimal(price) for n, price in amounts) * share / 10**6)
        self.usage.update(prompt=prompt, completion=completion)

    @property
    def account(self):
        tokens = self.usage["prompt"], self.usage["completion"]
        return self.name, "chat", len(self.costs), *tokens, sum(self.costs)


@pytest.fixture
def cluster(rabbitmq, postgresql, tmp_path):
    with Cluster(rabbitmq.url, postgresql.new_database(), tmp_path, Fork) as cluster:
        yield cluster


def report(cluster, view):
    sums = "sum(requests), sum(prompt_tokens), sum(completion_tokens), sum(cost)"
    return cluster.sql(f"SELECT team, model, {sums} FROM {view} GROUP BY team, model ORDER BY team")


def test_two_teams_and_two_models(cluster):
    gateways = [cluster.gateway(), cluster.gateway()]
    cluster.tasks()
    cluster.wait_until_ready()
    http = httpx2.Client(base_url=gateways[0].url, timeout=120)

    def admin(path, **body):
        return http.post(f"/admin{path}", json=body).raise_for_status().json()

    def team(name, **settings):
        admin("/teams", name=name, **settings)
        return Team(name, gateways, admin("/keys", name=f"{name}-ci", team=name)["secret"])

    def wanted_workers():
        return http.get("/wanted-workers/chat").json().get("wanted_workers")

    http.headers.update(bearer(admin_token(cluster.database)))
    http.headers.update(bearer(admin("/keys", name="root", admin=True)["secret"]))
    admin("/models", name="chat", **CHAT, batch_discount=50)
    admin("/models", name="old", input_price=5, output_price=15)
    legal, sales = team("legal", monthly_budget=str(BUDGET)), team("sales", models=["old"])
    assert {model.id for model in legal.client.models.list()} == {"chat", "old"}
    assert [model.id for model in sales.client.models.list()] == ["old"]
    with pytest.raises(openai.NotFoundError):
        sales.ask("chat")

    # From zero: the first request waits for the worker that it causes to be started.
    eventually(lambda: wanted_workers() == 0, 60)
    with ThreadPoolExecutor(1) as threads:
        first = threads.submit(legal.ask, "chat")
        eventually(lambda: wanted_workers() == 1, 60)
        cluster.worker("--step-ms", 1, model="chat")
        assert first.result().usage.completion_tokens == 8

    # The budget is spent through both gateways.
    def spend():
        for number, client in enumerate(islice(cycle(legal.clients), 100)):
            legal.ask("chat", client, stream=number % 3 == 0)

    with pytest.raises(openai.RateLimitError) as refusal:
        spend()
    assert refusal.value.code == "insufficient_quota"
    [(spent,)] = cluster.sql("SELECT max(cost) FROM cost_monthly WHERE team = 'legal'")
    assert BUDGET <= spent < BUDGET + max(legal.costs)

    # A batch waits for a model that is then retired, and its successor answers at its own prices.
    lines = [batches.line(str(n), "old", f"A secret of sales, number {n}") for n in range(5)]
    batch = batches.start(sales.client, batches.jsonl(lines))
    batches.until(sales.client, batch, lambda now: now.status == "in_progress")
    admin("/models/old/retire", redirect="chat")
    batch = batches.ended(sales.client, batch)
    assert batch.request_counts.completed == 5
    for result in batches.results(sales.client, batch.output_file_id):
        sales.count(result["response"]["body"]["usage"], share=Decimal("0.5"))
    answer = sales.ask("old")

    # Erasing a team leaves the other's content, and everyone's totals. So does a change of price.
    admin("/erase", team="sales")
    admin("/models/chat", input_price=9, output_price=9)
    assert list(sales.client.files.list()) == []
    with pytest.raises(openai.APIStatusError):
        sales.client.chat.completions.retrieve(answer.id)
    assert cluster.sql("SELECT DISTINCT prompt FROM conversations") == [
        ("user: A secret of legal",)
    ]

    for view in ("cost_monthly", "usage_daily"):
        assert report(cluster, view) == [legal.account, sales.account]
    assert cluster.sql(
        "SELECT action, subject FROM audit_log WHERE actor = 'root' ORDER BY id"
    ) == [
        *(("model.set", name) for name in ("chat", "old")),
        *(("team.create", "legal"), ("key.create", "legal-ci")),
        *(("team.create", "sales"), ("key.create", "sales-ci")),
        *(("model.retire", "old"), ("team.erase", "sales"), ("model.set", "chat")),
    ]
    assert not any("Traceback" in role.log.read_text() for role in cluster.roles)
