"""What a batch's line may have beside its body."""

import json

import pytest

from radixq_gateway.dialects.openai.batches import lines as line_format
from radixq_gateway.dialects.openai.batches.validate import Scan, scan
from radixq_gateway.dialects.registry import DIALECTS
from radixq_shared.settings import RequestLimits
from radixq_shared.store.batch.batches import Stage
from tests.gateway.tasks.test_batch_steps import Bench
from tests.support.batches import CHAT, jsonl, line


def with_fields(custom_id="1", **fields):
    return json.dumps(json.loads(line(custom_id, "m")) | fields)


def errors_of(text, endpoint=CHAT):
    return scan(jsonl([text]), Scan(0, 0), DIALECTS.endpoints[endpoint], RequestLimits()).errors


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("max_tokens", 100),
        ("model", "another"),
        ("seed", 0),
        ("store", False),
        ("response_format", {"type": "json_object"}),
        ("reasoning_effort", "high"),
        ("max_new_tokens", 100),
        ("extra_body", {"top_k": 1}),
    ],
)
def test_a_requests_field_beside_its_body_is_refused_by_name(name, value):
    [error] = errors_of(with_fields(**{name: value}))
    assert (error.code, error.line, error.param) == ("misplaced_field", 1, name)
    assert f"`{name}` is beside `body`" in error.message


def test_a_line_with_no_body_is_told_where_its_request_belongs():
    flat = json.dumps({"custom_id": "1", "model": "m", "input": "A cat."})
    [error] = errors_of(flat, "/v1/embeddings")
    assert "belong inside `body`" in error.message


def test_an_id_inside_the_body_is_told_where_it_belongs():
    [error] = errors_of(json.dumps({"body": {"custom_id": "1", "model": "m"}}))
    assert "`custom_id` belongs beside `body`" in error.message


@pytest.mark.parametrize(
    "fields",
    [
        {"id": 7, "label": "spam", "input": "the source row", "prompt": "v2"},
        {"metadata": {"row": 7}, "user": "bob"},
        {"model": "m", "max_tokens": 4},
        {"seed": None},
    ],
    ids=["columns", "notes", "copies of the body's", "null"],
)
def test_fields_that_ask_for_nothing_are_ignored(fields):
    assert errors_of(with_fields(**fields)) == []


async def test_a_batch_that_an_older_release_checked_loses_only_those_lines(db, store, monkeypatch):
    bench = Bench(db, store, RequestLimits())
    id = bench.create(jsonl([with_fields("1"), with_fields("2", seed=1), with_fields("3")]))
    with monkeypatch.context() as older:
        older.setattr(line_format, "_refuse_misplaced", lambda *_: None)
        await bench.advance(id, Stage.LOADING)
    await bench.advance(id, Stage.RUNNING)
    await bench.work(3)
    batch = await bench.advance(id, Stage.ENDED)
    assert [each["custom_id"] for each in bench.lines(batch.output_file_id)] == ["1", "3"]
    [refused] = bench.lines(batch.error_file_id)
    assert (refused["custom_id"], refused["response"]["body"]["error"]["param"]) == ("2", "seed")
