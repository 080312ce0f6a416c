import json
import random
import signal
import subprocess
import sys
import time

import openai
import pytest
from openai.types import Batch, FileObject

from radixq.bulk.readers.excel import open_sheet
from tests.support.batches import answers, ended, jsonl, line, results, start, until
from tests.support.chats import PICTURES, Chat, picture
from tests.support.deployments import ENVIRONMENT
from tests.support.servers import eventually


def test_files(server):
    files, data = server.elsewhere.client.files, random.Random(0).randbytes(2_500_000)
    first = server.client.files.create(file=("a\u202e é.jsonl", data), purpose="batch")
    lifetime = {"anchor": "created_at", "seconds": 4}
    second = server.client.files.create(file=("b", b""), purpose="batch", expires_after=lifetime)
    FileObject.model_validate(first.to_dict())
    assert (first.bytes, first.filename, first.expires_at) == (len(data), "a\u202e é.jsonl", None)
    assert files.list(purpose="batch", limit=2).data == [second, first]
    assert (files.retrieve(first.id), files.content(first.id).content) == (first, data)

    assert files.delete(first.id).deleted
    assert not server.sql("SELECT 1 FROM file_chunks WHERE file_id = :id", id=first.id)
    with pytest.raises(openai.NotFoundError):
        files.content(first.id)
    assert first.id not in [each.id for each in files.list(after=second.id)]
    eventually(lambda: second.id not in [each.id for each in files.list()])
    with pytest.raises(openai.BadRequestError, match="purpose"):
        files.create(file=("c", b"{}"), purpose="fine-tune")


def test_bad_lines_go_to_the_error_file_and_the_rest_complete(server):
    client, model = server.elsewhere.client, server.model
    with_image = Chat([[picture("red_circle"), "What?"]]).for_openai()
    lines = [
        line("text \0 \u2028 \x85", model, "one\u2028two", store=False),
        line("cold", model, temperature=-3),
        line("image", model, messages=with_image),
        line("long", model, "x" * 5000),
        line("lost", "gpt-4o"),
        line("stream", model, stream=True),
        line("damaged", model, messages=Chat([[b"junk"]]).for_openai()),
    ]
    batch = ended(client, start(server.client, jsonl(lines), metadata={"a": "b"}))
    Batch.model_validate(batch.to_dict())
    assert (batch.status, batch.metadata, batch.model) == ("completed", {"a": "b"}, model)
    assert batch.request_counts.to_dict() == {"total": 7, "completed": 2, "failed": 5}
    assert batch.created_at <= batch.in_progress_at <= batch.finalizing_at <= batch.completed_at
    assert client.batches.list(limit=1).data == [batch]

    plain = [server.chat(messages, max_tokens=4) for messages in ("one\u2028two", with_image)]
    ids, texts = zip(*answers(client, batch), strict=True)
    assert ids == ("text \0 \u2028 \x85", "image")
    assert texts == tuple(each.choices[0].message.content for each in plain)
    assert batch.usage.total_tokens == sum(each.usage.total_tokens for each in plain)
    assert [
        (e["custom_id"], e["response"]["status_code"], e["response"]["body"]["error"]["code"])
        for e in results(client, batch.error_file_id)
    ] == [
        ("cold", 400, "invalid_value"),
        ("long", 400, "context_length_exceeded"),
        ("lost", 404, "model_not_found"),
        ("stream", 400, "invalid_value"),
        ("damaged", 400, "invalid_image"),
    ]
    unstored, stored = (e["response"]["request_id"] for e in results(client, batch.output_file_id))
    assert client.chat.completions.retrieve(stored).choices == plain[1].choices
    assert not server.sql("SELECT 1 FROM job_contents WHERE job_id = :id", id=unstored)
    with pytest.raises(openai.ConflictError):
        client.batches.cancel(batch.id)

    for file_id in (batch.output_file_id, batch.error_file_id):
        client.files.delete(file_id)
    contents = "SELECT 1 FROM job_contents JOIN jobs ON id = job_id WHERE batch_id = :id"
    eventually(lambda: not server.sql(contents, id=batch.id))


def test_completions_and_responses(server):
    client, wanted = server.client, {"/v1/completions": "prompt", "/v1/responses": "input"}
    limits = ({"max_tokens": 3}, {"max_output_tokens": 3})
    started = [
        start(client, jsonl([line("a", server.model, url=url, **{name: "Hi"}, **limit)]), url)
        for (url, name), limit in zip(wanted.items(), limits, strict=True)
    ]
    [[text], [response]] = [results(client, ended(client, b).output_file_id) for b in started]
    assert (
        text["response"]["body"]["choices"][0]["text"]
        == server.complete("Hi", max_tokens=3).choices[0].text
    )
    body = response["response"]["body"]
    assert client.responses.retrieve(body["id"]).to_dict() == body


def test_files_as_people_save_them(server):
    client, (a, b) = server.client, (line(id, server.model, f"é {id}") for id in "ab")
    same = [
        f"{a}\n{b}\n",
        f"\ufeff{a}\r\n{b}\r\n",
        f"\n{a}\n \t\n\r\n{b}",
        f"\ufeff{a}\n\ufeff{b}\n\n",
    ]
    refused = [
        (b"", 1, "no requests"),
        (f"{a}\n\n{b}\n{a}\n".encode(), 4, "line 1"),
        (f"{a}\nHello\n{b}\n".encode(), 2, "not valid JSON"),
        (f"[{a}, {b}]".encode(), 1, "JSON array"),
        (f"{a}\n{b}\n".encode("utf-16"), 1, "UTF-8"),
        (f"{a}\n{b}\n".encode("cp1252"), 1, "UTF-8"),
        (jsonl([a, line("b", server.model, url="/v1/completions")]), 2, "endpoint"),
        (jsonl([a, b, line(3, server.model)]), 3, "custom_id"),
        (jsonl([a, line("b", server.model, "x" * 3_000_000), b]), 2, "--max-body-bytes"),
    ]
    good = [start(client, text.encode()) for text in same]
    bad = [start(client, data) for data, *_ in refused]
    clean, *others = [answers(client, ended(client, batch)) for batch in good]
    assert [id for id, _ in clean] == ["a", "b"]
    assert others == [clean] * 3
    for batch, (_, number, cause) in zip(bad, refused, strict=True):
        batch = ended(client, batch)
        error = batch.errors.data[0]
        assert (batch.status, error.line, batch.output_file_id) == ("failed", number, None)
        assert cause in error.message
        assert not server.sql("SELECT 1 FROM request_log WHERE batch_id = :id", id=batch.id)


def test_two_batches_with_the_same_ids_and_a_request_that_overtakes_them(server, request):
    # A GPU runs hundreds of lines at once, and would leave no queue to overtake.
    client, size = server.client, 2000 if request.node.get_closest_marker("gpu") else 150
    started = [
        start(client, jsonl(line(str(i), server.model, word, max_tokens=40) for i in range(size)))
        for word in ("ab", "cd")
    ]
    until(client, started[1], lambda now: now.request_counts.completed)
    expected = [
        server.chat(word, max_tokens=40).choices[0].message.content for word in ("ab", "cd")
    ]
    assert client.batches.retrieve(started[0].id).request_counts.completed < size
    for batch, text in zip(started, expected, strict=True):
        assert answers(client, ended(client, batch)) == [(str(i), text) for i in range(size)]


@pytest.mark.parametrize("ending", ["cancelled", "expired"])
def test_a_batch_that_is_cut_short_keeps_what_completed(server, ending):
    client, absent = server.elsewhere.client, server.absent_model()
    lines = [line(str(i), absent if i % 40 else server.model) for i in range(120)]
    batch = start(server.client, jsonl(lines), window="24h" if ending == "cancelled" else "10s")
    if ending == "cancelled":
        running = until(client, batch, lambda now: now.request_counts.completed == 3)
        assert (running.status, running.request_counts.total) == ("in_progress", 120)
        assert client.batches.cancel(batch.id).status in ("cancelling", "cancelled")
    batch = ended(client, batch)
    assert batch.status == ending
    assert batch.request_counts.to_dict() == {
        "total": 120,
        "completed": 3,
        "failed": 0,
        ending: 117,
    }
    assert getattr(batch, f"{ending}_at")
    assert [id for id, _ in answers(client, batch)] == ["0", "40", "80"]
    errors = results(client, batch.error_file_id)
    assert [each["custom_id"] for each in errors] == [str(i) for i in range(120) if i % 40]
    assert {(e["response"], e["error"]["code"]) for e in errors} == {(None, f"batch_{ending}")}


def test_a_cancelled_batch_has_the_usage_of_the_lines_that_were_running(server):
    # The lines must outlast a step of the batch and a heartbeat, which tells their worker.
    client, length = server.client, 2000
    batch = start(client, jsonl(line(str(i), server.model, max_tokens=length) for i in range(60)))
    running = "SELECT id FROM request_log WHERE batch_id = :id AND status = 'running'"
    eventually(lambda: server.sql(running, id=batch.id))
    client.batches.cancel(batch.id)
    batch = ended(client, batch)
    counts = batch.request_counts
    assert (counts.failed, counts.completed + counts.cancelled) == (0, 60)
    assert batch.usage.output_tokens > length * counts.completed


@pytest.mark.slow
def test_the_command_picks_up_an_interrupted_batch(server, tmp_path):
    source, output, size = tmp_path / "in.jsonl", tmp_path / "out.jsonl", 90
    options = [{"max_tokens": 0 if i == 7 else 60} for i in range(size)]
    source.write_bytes(jsonl(line(f"r{i}", server.model, **o) for i, o in enumerate(options)))
    before = server.sql("SELECT count(*) FROM batches")[0][0]
    command = [sys.executable, "-m", "radixq", "batch", source, "-o", output, "--url", server.url]
    with subprocess.Popen(command, env=ENVIRONMENT, stderr=subprocess.DEVNULL) as first:
        while server.sql("SELECT count(*) FROM batches")[0][0] == before:
            assert first.poll() is None
            time.sleep(0.01)
        first.send_signal(signal.SIGKILL)
    second = server.elsewhere.radixq("batch", source, "-o", output)
    assert "Picking up" in second.stderr
    assert "Line 8: `max_tokens`" in second.stderr
    assert f"{size - 1} of {size} requests completed" in second.stderr
    saved = [json.loads(each) for each in output.read_text().splitlines()]
    assert [each["custom_id"] for each in saved] == [f"r{i}" for i in range(size)]
    assert saved[7]["response"]["status_code"] == 400
    assert server.sql("SELECT count(*) FROM batches")[0][0] == before + 1
    assert sorted(tmp_path.iterdir()) == [source, output, tmp_path / "out.jsonl.batch"]


def test_a_folder_of_pictures_becomes_a_spreadsheet(server, tmp_path):
    flags = ["--prompt", "What?", "--model", server.model, "--detail", "low"]
    flags += ["--include", "*.png", "--max-tokens", 8, "--temperature", 0]
    done = server.radixq("batch", PICTURES, *flags, "-o", tmp_path / "out.xlsx")
    assert done.returncode == 0, done.stderr
    expected = [("file", "answer", "error")]
    for path in sorted(PICTURES.glob("*.png")):
        messages = Chat([[path.read_bytes(), "What?"]]).for_openai()
        answer = server.chat(messages, max_tokens=8, ignore_eos=False).choices[0].message.content
        expected.append((path.name, answer.strip(), None))
    with open_sheet(tmp_path / "out.xlsx", None, ["file"], None, print) as sheet:
        assert [tuple(sheet.columns), *(tuple(row.cells) for row in sheet.rows())] == expected


def test_the_output_can_be_given_a_lifetime(server):
    client, lifetime = server.client, {"anchor": "created_at", "seconds": 3600}
    batch = start(client, jsonl([line("a", server.model)]), output_expires_after=lifetime)
    output = client.files.retrieve(ended(client, batch).output_file_id)
    assert output.expires_at - output.created_at == pytest.approx(3600, abs=60)
