"""Metrics and logs of whole deployments. The fleet's workers log JSON, and all the others text."""

import json
import re
from pathlib import Path

import httpx2
import pytest

from tests.support.batches import ended, jsonl, line, results, start
from tests.support.observing import Scrape, grep
from tests.support.servers import eventually

PAGES = ("docs/reference/metrics.md", "docs/how-to/monitor-a-fleet.md")
MANUAL = "".join((Path(__file__).parents[2] / page).read_text() for page in PAGES)


def scrape(server):
    ports = [e["message"].split()[-1] for e in grep("Metrics are at", server.workers)]
    return Scrape("".join(httpx2.get(url).text for url in [f"{server.url}/metrics", *ports]))


def story(server, id, last):
    return eventually(lambda: last in str(events := grep(id, server.roles)) and events)


def test_the_manual_lists_exactly_what_is_exported(server):
    server.chat()
    exported = scrape(server)
    rows = re.findall(r"^\| `(radixq_\w+)` \| (\w+) \|([^|]*)\|", MANUAL, re.MULTILINE)
    ours = {name: kind for name, kind in exported.kinds.items() if "radixq_process_" not in name}
    assert {name: kind for name, kind, _ in rows} == ours
    for name, _, labels in rows:
        for sample in exported.samples:
            if sample.name in (name, f"{name}_count"):
                assert set(sample.labels) == set(re.findall(r"\w+", labels)), name
    mentioned = set(re.findall(r"radixq_\w+[a-z]\b", MANUAL.replace("_bucket", "")))
    assert mentioned <= exported.kinds.keys()


def test_a_request_shows_in_the_gateways_and_the_workers_metrics(server):
    before = scrape(server)
    usage = server.chat(max_tokens=5).usage
    model = {"model": server.model}
    lane = model | {"lane": "interactive"}

    def has_risen(least, name, labels):  # other tests' jobs may end meanwhile
        return (scrape(server)(name, **labels) or 0) >= (before(name, **labels) or 0) + least

    for rise in (
        (1, "http_requests_total", {"route": "/v1/chat/completions", "status": "200"}),
        (1, "jobs_accepted_total", model),
        (usage.prompt_tokens, "prompt_tokens_total", lane),
        (5, "generation_tokens_total", lane),
        (1, "time_to_first_token_seconds_count", lane),
    ):
        eventually(lambda rise=rise: has_risen(*rise))
    assert before("engine_up") == len(server.workers)


def test_a_request_id_leads_to_its_job_and_that_to_every_process(server):
    body = {"model": server.model, "prompt": "Hi", "max_tokens": 3, "ignore_eos": True}
    response = server.http.post("/v1/completions", json=body)
    job_id = response.json()["id"]
    events = story(server, response.headers["x-request-id"], "POST /v1/completions 200")
    assert [event["job_id"] for event in events] == [job_id] * 2

    events = {event["message"]: event for event in story(server, job_id, "Ended")}
    assert events.keys() == {"Accepted", "Started", "Ended", "POST /v1/completions 200"}
    row, end = server.ended(job_id), events["Ended"]
    assert (end["worker"], end["attempt"], end["completion_tokens"]) == (row.worker, 1, 3)
    assert events["Started"]["queue_ms"] == pytest.approx(float(row.queue_ms), abs=1)
    assert end["first_token_ms"] == pytest.approx(float(row.first_token_ms), abs=2)


def test_a_batch_and_its_lines_are_followed_through_the_tasks(server):
    batch = ended(server.client, start(server.client, jsonl([line("a", server.model)])))
    [result] = results(server.client, batch.output_file_id)
    events = story(server, result["response"]["request_id"], "Ended")
    assert [(event["message"], event["batch_id"]) for event in events] == [
        (message, batch.id) for message in ("Accepted", "Started", "Ended")
    ]
    messages = [event["message"] for event in story(server, batch.id, "`ended`")]
    assert "POST /v1/batches 200" in messages

    report = json.loads(server.radixq("status", "--format", "json").stdout)
    assert {role.worker_id for role in server.workers} <= {w["id"] for w in report["workers"]}
    assert server.model in [row["model"] for row in report["usage_today"]]
