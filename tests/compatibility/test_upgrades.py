"""Databases that earlier versions wrote. Their files never change."""

import json
from contextlib import closing
from dataclasses import replace

import pytest

from benchmarks.cluster import Cluster
from radixq_shared.store import Database
from tests.compatibility.stored import (
    DATABASES,
    WAITING_MODEL,
    answer_to,
    contains,
    restore,
    view_rows,
)
from tests.support.deployments import Deployment, embedded, run_radixq
from tests.support.forks import Fork

pytestmark = pytest.mark.long

REVISIONS = sorted(DATABASES.iterdir())


def upgraded(folder, database_url):
    """Restore a revision's database and migrate it. Returns what was recorded with it."""
    kind = database_url.partition(":")[0]
    then = json.loads((folder / f"{kind}.json").read_text())
    with closing(Database(database_url)) as database:
        restore(database, (folder / f"{kind}.sql").read_text())
        assert run_radixq("db", "upgrade", "--database", database_url).returncode == 0
        views = view_rows(database)
    for name, rows in then["views"].items():
        assert rows
        assert contains(views[name], rows), name
    return then


def assert_answers_as_then(server, then):
    assert server.http.get("/v1/jobs").status_code == 401
    server = replace(server, key=then["key"])
    for path, answer in then["answers"].items():
        assert contains(answer_to(server, path), answer), path
    [waiting] = [row for row in then["views"]["request_log"] if row["status"] == "queued"]
    job = server.http.get(f"/v1/jobs/{waiting['id']}?wait=50").json()
    assert job["result"]["usage"]["completion_tokens"] == 3
    for path in then["answers"]:
        if path.endswith("/input_items"):
            assert_conversation_continues(server, path.split("/")[-2])
        elif path.startswith("/v1/conversations/"):
            items = server.http.get(f"{path}/items?order=asc").json()["data"]
            assert [item["role"] for item in items] == ["developer", *["user", "assistant"] * 2]


def assert_conversation_continues(server, response_id):
    responses = server.client.responses

    def said(id):
        items = responses.input_items.list(id, order="asc")
        return [[part.to_dict() for part in item.content] for item in items]

    conversation, last = said(response_id), responses.retrieve(response_id)
    assert len(conversation) >= 3
    for question in ("More?", "Still more?"):
        conversation += [
            [{"type": "output_text", "text": last.output_text, "annotations": []}],
            [{"type": "input_text", "text": question}],
        ]
        options = {"model": WAITING_MODEL, "max_output_tokens": 2, "previous_response_id": last.id}
        last = responses.create(input=question, **options)
        responses.delete(last.previous_response_id)
        assert said(last.id) == conversation


@pytest.mark.slow
@pytest.mark.parametrize("folder", REVISIONS, ids=lambda folder: folder.name)
def test_it_migrates_and_reads_back_whole(folder, database_url, rabbitmq, tmp_path):
    then = upgraded(folder, database_url)
    with Cluster(rabbitmq.url, database_url, tmp_path, Fork) as cluster:
        worker = cluster.worker(model=WAITING_MODEL).wait_until_ready()
        server = Deployment(
            cluster.gateway(), [worker], WAITING_MODEL, cluster.database, key="none"
        )
        assert_answers_as_then(server, then)


def test_serve_goes_on_with_the_oldest(tiny_model, tmp_path):
    then = upgraded(REVISIONS[0], f"sqlite:///{tmp_path}/radixq.db")
    with embedded(tiny_model("llama"), tmp_path, name=WAITING_MODEL, key="none") as server:
        assert_answers_as_then(server, then)
