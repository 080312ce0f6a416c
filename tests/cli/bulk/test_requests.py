"""What the flags send for a row, and which columns come back."""

import json
import os
import shutil
import socket
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from radixq.bulk import attachments
from radixq_shared.jobs import Task
from tests.support import pdfs
from tests.support.chats import PICTURES
from tests.support.echo_server import echo_server
from tests.support.tables import column, read_csv, read_jsonl, write, write_texts

STOP = PICTURES / "stop.png"


def test_a_schemas_fields_become_columns_with_free_names(echo):
    schema = {
        "$defs": {"Review": {"properties": {"id": {"type": "integer"}, "note": {}, "answer": {}}}},
        "$ref": "#/$defs/Review",
    }
    write("schema.json", "\ufeff" + json.dumps({"name": "review", "schema": schema}))
    write("prompt.txt", '{"id": {score}, "note": "{note}", "answer": [1]}\r\n')
    write("in.csv", "id,score,Note\n007,-3,=1+1\n")
    flags = ["--prompt-file", "prompt.txt", "--schema", "schema.json", "--max-tokens", 50]
    ran = echo.batch(
        "in.csv", "out.csv", *flags, "--temperature", 0.5, "--extra-body", '{"seed": 7}'
    )
    assert "`id` is taken, so that new column is named `id_2`" in ran.said
    assert read_csv() == [
        ["id", "score", "Note", "answer", "error", "id_2", "note", "answer_2"],
        ["007", "-3", "'=1+1", echo.prompts[0], "", "-3", "'=1+1", "[1]"],
    ]
    [request] = echo.requests
    sampling = request.sampling
    assert (sampling.max_tokens, sampling.temperature, sampling.seed) == (50, 0.5, 7)
    assert "Review" in request.constraint.schema


def test_mistakes_are_found_before_anything_is_sent(echo):
    write("in.csv", "id,text\n1,a\n")
    write("old.xls", "x")
    prompt = ["--prompt", "{text}"]
    for flags, message in [
        (["--prompt", "{review}"], "has no column `review`. Its columns are `id`, `text`."),
        ([*prompt, "--system", "{who}"], "has no column `who`"),
        ([*prompt, "--image-column", "photo"], "has no column `photo`"),
        (["--prompt", "{{text}}"], "--prompt must name a column"),
        ([], "--prompt must name a column"),
        ([*prompt, "--schema", '{"positive": "boolean"}'], "not a JSON schema"),
        ([*prompt, "--schema", '{"properties": 1}'], "not a valid JSON schema"),
        ([*prompt, "--schema", "{positive}"], "--schema is not valid JSON"),
        ([*prompt, "--schema", "missing.json"], "missing.json: No such file"),
        ([*prompt, "--extra-body", '{"n": 2}'], "cannot set `n`"),
        ([*prompt, "--model", "other"], "no worker for `other`. Give --model one of these: m."),
        ([*prompt, "--sheet", "a"], "--sheet has no effect"),
        ([*prompt, "-o", "out.doc"], "--output must end with"),
        ([*prompt, "-o", "in.csv"], "another than the input"),
        ([*prompt, "-o", "nowhere/out.csv"], "not a folder"),
    ]:
        assert message in echo.batch("in.csv", "out.csv", *flags).said
    assert "Save it as .xlsx" in echo.batch("old.xls", "out.csv", *prompt).said
    assert (echo.count("files"), len(list(Path().iterdir()))) == (0, 2)


def test_a_row_with_nothing_to_ask_about_is_not_sent(echo):
    write("in.csv", "id,title,text,price\n,,,EUR\n1,,a,2\nTotal, ,,2\n")
    ran = echo.batch("in.csv", "out.csv", "--prompt", "{title}{text}")
    assert ran.said.count("Row 4 looks like a row of totals") == 1
    assert column("error")[::2] == ["The row has nothing in `title` or `text`."] * 2
    assert echo.prompts == ["a"]


def test_one_of_several_models_must_be_named(echo):
    echo.db.heartbeat("other", model="second")
    echo.db.silence("other", -3600)
    ask = (write_texts("a"), "out.csv", "--prompt", "{text}")
    assert "several models" in echo.batch(*ask).said
    assert not echo.batch(*ask, "--model", "alias").failed


def test_a_folder(echo, monkeypatch):
    monkeypatch.setattr(attachments, "MAX_BYTES", STOP.stat().st_size)
    for name in ("IMG_10.PNG", "img_9.png", "trip/1.jpg"):
        write(f"photos/{name}", STOP.read_bytes())
    write("photos/broken.jpg", "not a picture")
    write("photos/empty.png", "")
    write("photos/film.mp4", STOP.read_bytes() + b"more")
    write("photos/notes.txt", "Some notes")
    os.mkfifo("photos/pipe.png")
    ask = ("photos", "photos/out.csv", "--prompt", "Describe {file}", "--detail", "low")
    assert "4 of 8 files completed" in echo.batch(*ask).said
    rows = {name: (answer, error) for name, answer, error in read_csv("photos/out.csv")[1:]}
    assert [answer for answer, _ in rows.values() if answer] == [
        "<image>|Describe img_9.png",
        "<image>|Describe IMG_10.PNG",
        "<document>\n<source>notes.txt</source>\nSome notes\n</document>|Describe notes.txt",
        "<image>|Describe trip/1.jpg",
    ]
    assert "none of the formats" in rows["broken.jpg"][1]
    assert rows["empty.png"][1] == "empty.png is empty."
    assert "is larger than" in rows["film.mp4"][1]
    assert rows["pipe.png"][1] == "pipe.png is not a file."
    assert {image.detail for request in echo.requests for image in request.images} == {"low"}
    shutil.copy(STOP, "photos/broken.jpg")
    assert "5 of 8 files completed" in echo.batch(*ask, "--retry-failed").said
    assert len(echo.prompts) == 5


def test_a_folder_of_pdfs(echo):
    write("scans/letter.PDF", pdfs.pdf(pdfs.Page(pdfs.text("Dear Ann"))))
    write("scans/torn.pdf", "%PDF-1.7")
    echo.batch("scans", "out.csv", "--prompt", "Who?", "--detail", "low")
    [request] = echo.requests
    assert [image.detail for image in request.images] == ["low"]
    assert "Dear Ann" in column("answer")[0]
    assert "torn.pdf" in column("error")[1]


def test_a_column_of_pictures(echo):
    write("data/pictures/stop.png", STOP.read_bytes())
    write("data/secret.txt", "A secret")
    write("data/in.csv", "id,Photo\n1,pictures\\stop.png\n2,gone.png\n3,\n4,secret.txt\n")
    flags = ("--prompt", "What?", "--image-column", "photo")
    echo.batch("data/in.csv", "out.csv", *flags)
    assert column("answer") == ["<image>|What?", "", "", ""]
    assert column("error")[1:] == [
        "gone.png: No such file or directory.",
        "The row has nothing in `Photo`.",
        "secret.txt is not a URL, nor the name of a picture or a PDF.",
    ]
    stored = {"bytes": STOP.read_bytes(), "path": "stop.png"}
    pq.write_table(pa.table({"photo": [[stored, stored]]}), "in.parquet")
    assert not echo.batch("in.parquet", "out.parquet", *flags).failed
    assert pq.read_table("out.parquet")["answer"].to_pylist() == ["<image>|<image>|What?"]


def test_an_embedding_model_gives_vectors(db, store):
    write("notes/a.txt", "\ufeffabc")
    write("notes/b.png", STOP.read_bytes())
    with echo_server(db, store, Task.EMBED) as echo:
        assert "b.png is not UTF-8 text" in echo.batch("notes", "out.parquet").said
        assert "too small for vectors" in echo.batch("notes", "out.xlsx").said
        assert "has no effect" in echo.batch("notes", "out.csv", "--max-tokens", 1).said
        assert not echo.batch(write_texts("ab"), "out.csv", "--prompt", "{text}").failed
    vectors = pq.read_table("out.parquet")["embedding"]
    assert (vectors.type.value_type, vectors.to_pylist()) == (pa.float32(), [[3, 0.5], None])
    assert read_csv() == [["text", "embedding", "error"], ["ab", "[2.0,0.5]", ""]]


def test_a_classifier_gives_labels(db, store):
    write("in.jsonl", '{"text": "ok", "body": 1}\n')
    with echo_server(db, store, Task.CLASSIFY) as echo:
        assert not echo.batch("in.jsonl", "out.jsonl", "--prompt", "{text}").failed
    [row] = read_jsonl()
    assert row == {"text": "ok", "body": 1, "answer": "OK", "error": None, "probs": [2, 0.5]}


@pytest.mark.parametrize("flags", [[], ["--prompt", "{text}"]])
def test_a_gateway_that_was_never_there_is_not_waited_for(echo, flags):
    write("in.jsonl", '{"custom_id": "a", "text": "b"}\n')
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        echo.url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        assert "Cannot reach a gateway" in echo.batch("in.jsonl", "out.jsonl", *flags).said
