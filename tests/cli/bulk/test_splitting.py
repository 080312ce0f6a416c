"""A gateway's limits and refusals, for tables and for files of requests."""

import json
from pathlib import Path

import httpx2
import pytest

from radixq.api_client import ApiClient
from radixq.bulk import sender, splitting, storage
from radixq_gateway.jobs import storage_limits
from radixq_shared.store.tenants import keys, tenants
from tests.support.batches import jsonl, line
from tests.support.echo_server import echo_server
from tests.support.tables import column, read_jsonl, write, write_texts

ASK = ("in.csv", "out.csv", "--prompt", "{text}")
REQUESTS = ("in.jsonl", "out.jsonl")


@pytest.mark.parametrize(
    ("limits", "size"),
    [
        ({"max_batch_lines": 2, "max_body_bytes": 1000}, 100),
        ({"max_file_bytes": 1000}, 100),  # whose refusal names the limit
        ({"max_file_bytes": 25_000}, 10_000),  # a 413
    ],
)
def test_an_operators_limits_split_the_rows_and_fail_only_a_huge_row(db, store, limits, size):
    texts = [letter * size for letter in "abcde"]
    write_texts(*texts[:2], "x" * size * 20, *texts[2:])
    with echo_server(db, store, **limits) as echo:
        assert "5 of 6 rows completed" in echo.batch(*ASK).said
    assert column("answer") == [*texts[:2], "", *texts[2:]]
    assert "--max-" in column("error")[2]
    assert sorted(echo.prompts) == texts


def key_that_stores(db, limit):
    secret = db(keys.create, "ann", False, keys.Quota())
    db(tenants.change, db(keys.read, "ann").tenant, {"max_stored_bytes": limit})
    return "--api-key", secret


def test_a_run_that_is_larger_than_its_keys_storage_makes_room(db, store, monkeypatch):
    monkeypatch.setattr(storage, "REMOVAL_SECONDS", 600)
    monkeypatch.setattr(storage_limits, "WAIT_SECONDS", 600)
    monkeypatch.setattr(storage_limits, "REST_FACTOR", 0)
    texts, key = [letter * 10_000 for letter in "abcd"], key_that_stores(db, 25_000)
    write_texts(*texts)
    with echo_server(db, store) as echo:
        assert not echo.batch(*ASK, *key, "--limit", 1).failed
        assert echo.count("files") == 2  # nothing is deleted until room is needed
        ran = echo.batch(*ASK, *key)
    assert ran.said.count("will be deleted from the server") == 1
    assert column("answer") == sorted(echo.prompts) == texts


def test_a_key_with_no_room_for_one_row_stops_the_run(db, store):
    key = key_that_stores(db, 100)
    write_texts("a", "b")
    with echo_server(db, store) as echo:
        assert "ask for a higher limit. Run the same command" in echo.batch(*ASK, *key).said


def test_a_file_of_requests_is_split_and_its_bad_lines_fail_alone(db, store):
    misplaced = json.dumps(json.loads(line("d", "m")) | {"max_tokens": 3, "top_p": 1})
    lines = [line("a", "m", "1"), "", "{oops", line("b", "m", "2"), line("a", "m"), misplaced]
    write("in.jsonl", jsonl([*lines, line("e", "m", max_tokens=0), line("f", "m", "3"), "{}"]))
    with echo_server(db, store, max_batch_lines=3) as echo:
        ran = echo.batch(*REQUESTS)
    assert "3 of 8 requests completed (5 failed)" in ran.said
    assert "Line 3: The line is not valid JSON" in ran.said
    assert "Line 6: `max_tokens` is beside `body`" in ran.said
    saved = read_jsonl()
    assert [each["custom_id"] for each in saved] == ["a", None, "b", "a", "d", "e", "f", None]
    assert [int(each["id"].split("-")[-1]) for each in saved] == [1, *range(3, 10)]
    statuses = [each["response"] and each["response"]["status_code"] for each in saved]
    assert statuses == [200, None, 200, None, None, 400, 200, None]
    assert saved[3]["error"]["message"] == "`custom_id` repeats that of line 1."
    assert sorted(echo.prompts) == ["1", "2", "3"]


def test_a_file_of_requests_can_be_tried_and_retried_and_then_runs_afresh(echo):
    write("in.jsonl", jsonl(line(text, "m", text) for text in "abc"))
    echo.failing = {"c"}
    assert not echo.batch(*REQUESTS, "--limit", 1).failed
    assert len(read_jsonl()) == 1
    assert echo.batch(*REQUESTS).failed
    assert sorted(echo.prompts) == list("abc")
    assert echo.batch(*REQUESTS).failed
    assert sorted(echo.prompts) == list("aabbcc")
    echo.failing = set()
    for _ in range(2):
        assert not echo.batch(*REQUESTS, "--retry-failed").failed
    assert sorted(echo.prompts) == list("aabbccc")
    assert [each["response"]["status_code"] for each in read_jsonl()] == [200] * 3
    assert not Path("out.jsonl.batch").exists()


def test_a_mistake_that_spoils_a_whole_file_runs_nothing(echo, monkeypatch):
    monkeypatch.setattr(sender, "MAX_MALFORMED_LINES", 2)
    good = line("a", "m")
    for lines, flags, message in [
        ([f"[{good}]"], [], "Line 1: The file is a JSON array"),
        ([good] * 3, [], "refuses too many lines"),
        ([line("a", "m", url="/v1/chat")], [], "Line 1: `url`"),
        ([good], ["--model", "m"], "--model has no effect"),
        ([good], ["-o", "out.csv"], "use .jsonl"),
        ([], [], "The input has no requests"),
    ]:
        source = write("in.jsonl", jsonl(lines))
        assert message in echo.batch(*REQUESTS, *flags).said
        assert (list(Path().iterdir()), echo.prompts) == ([source], [])


def test_a_bad_first_line_fails_alone(echo):
    wrong_url = line("a", "m", url="/v1/chat")
    write("in.jsonl", jsonl(["{oops", wrong_url, line("b", "m")]))
    assert "1 of 3 requests completed" in echo.batch(*REQUESTS).said


def test_a_cancelled_batch_stops_the_run(echo, monkeypatch):
    call = ApiClient.call

    def cancel(api, method, path, **options):
        answer = call(api, method, path, **options)
        if path == "/batches":
            httpx2.post(f"{echo.url}/v1/batches/{answer['id']}/cancel").raise_for_status()
        return answer

    monkeypatch.setattr(sender, "BATCHES_AT_ONCE", 1)
    monkeypatch.setattr(sender, "Limits", lambda: splitting.Limits(batch_lines=1))
    write_texts("a", "b")
    echo.is_paused = True
    with monkeypatch.context() as patch:
        patch.setattr(ApiClient, "call", cancel)
        assert "was cancelled, so no more were sent" in echo.batch(*ASK).said
    echo.is_paused = False
    assert "1 of 2 rows completed (1 cancelled)" in echo.batch(*ASK).said
    assert echo.prompts == ["b"]
