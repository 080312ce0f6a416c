"""Files as parts of a message, and images that are not given by a URL."""

import base64

import anthropic
import pytest

from radixq_gateway.dialects.openai.batches import load
from radixq_shared.ids import new_id
from radixq_shared.store.batch import files
from radixq_shared.store.batch.batches import Stage
from radixq_shared.store.jobs import images, records
from tests.support.batches import line
from tests.support.chats import data_url, picture
from tests.support.in_process import InProcess
from tests.support.listening import listening

RED, TEXT = picture("red_circle"), "BMW's café\r\n"


@pytest.fixture
async def server(db, store):
    async with InProcess.open(db, store, max_images=2, max_body_bytes=200_000) as server:
        db.heartbeat("seeing", model="v", accepts_images=True)
        await server.gateway.fleet.refresh()
        yield server


def file(**fields):
    return {"type": "file", "file": fields}


def document(name):
    return f"<document>\n<source>{name}</source>\n{TEXT}\n</document>"


def image(**fields):
    return {"type": "image_url", "image_url": fields}


async def ask(server, *parts, model="v"):
    body = {"model": model, "messages": [{"role": "user", "content": parts}]}
    headers = {"prefer": "respond-async"}
    return await server.http.post("/v1/chat/completions", json=body, headers=headers)


async def refusal(server, *parts, status=400, **options):
    response = await ask(server, *parts, **options)
    assert response.status_code == status
    return response.json()["error"]["message"]


def stored_parts(server, job_id):
    request = server.db(records.read_request, job_id)
    data = server.db(images.read, [each.sha256 for each in request.images])
    [message] = request.chat.messages
    return [p if isinstance(p, str) else (data[p.sha256], p.detail) for p in message.parts]


@pytest.mark.parametrize("purpose", ["vision", "user_data", "assistants"])
async def test_a_job_keeps_what_its_uploads_held(server, purpose):
    red = await server.upload(RED, purpose=purpose)
    notes = await server.upload(TEXT.encode("utf-8-sig"), "notes.txt", purpose=purpose)
    by_id = {"type": "image_file", "image_file": {"file_id": red, "detail": "low"}}
    response = await ask(server, file(file_id=red), file(file_id=notes), by_id)
    for id in (red, notes):
        await server.call("DELETE", f"/files/{id}")
    parts = [(RED, "auto"), document("notes.txt"), (RED, "low")]
    assert stored_parts(server, response.json()["id"]) == parts


async def test_an_upload_as_anthropics_clients_send_it(server):
    form = {"files": {"file": RED}, "data": {"expires_in_seconds": 3600}}
    made = await server.call("POST", "/files", **form)
    assert made["purpose"] == "user_data"
    assert made["expires_at"] - made["created_at"] == pytest.approx(3600, abs=60)


async def test_anthropics_sdk_gets_its_own_fields_and_every_page(db, store):
    async with listening(db, store, api_key="secret") as server:
        client = anthropic.AsyncAnthropic(base_url=server.url, api_key="secret")
        made = [await client.files.upload(file=(name, b"Hello")) for name in ("a.txt", "b")]
        listed = [file async for file in client.files.list(limit=1)]
    assert [(file.type, file.size_bytes) for file in made] == [("file", 5)] * 2
    assert [file.mime_type for file in made] == ["text/plain", "application/octet-stream"]
    assert listed == made[::-1]


async def test_a_document_block_encloses_its_file_once(server):
    notes = await server.upload(TEXT.encode(), "notes.txt")
    block = {"type": "document", "source": {"type": "file", "file_id": notes}}
    body = {"model": "m", "max_tokens": 1, "messages": [{"role": "user", "content": [block]}]}
    job = await server.call("POST", "/messages", json=body, headers={"prefer": "respond-async"})
    assert "".join(stored_parts(server, job["id"])) == document("notes.txt")


async def test_inline_files_and_bare_base64(server):
    wrapped = base64.encodebytes(RED).decode().replace("/", "_").replace("=", "")
    notes = file(file_data=base64.b64encode(TEXT.encode()).decode(), filename="notes.txt")
    response = await ask(server, image(url=wrapped), notes, file(file_data=data_url(RED)))
    parts = [(RED, "auto"), document("notes.txt"), (RED, "auto")]
    assert stored_parts(server, response.json()["id"]) == parts


async def test_a_batchs_line_can_name_a_file(server):
    content = [image(file_id=await server.upload(RED, purpose="vision"))]
    await server.advance(await server.create_batch([line("a", "v", content)]), Stage.RUNNING)
    [(job_id,)] = server.db.sql("SELECT id FROM jobs")
    assert stored_parts(server, job_id) == [(RED, "auto")]


async def test_the_text_of_files_counts_towards_the_size_of_a_batchs_step(server, monkeypatch):
    monkeypatch.setattr(load, "MAX_BYTES", 50_000)
    content = [file(file_id=await server.upload(b"a" * 10_000))]
    id = await server.create_batch([line(str(number), "m", content) for number in range(20)])
    await server.advance(id, Stage.LOADING)
    await server.task.step(id)
    assert server.db.sql("SELECT count(*) FROM jobs") == [(load.LINES_AT_ONCE,)]


async def test_a_text_model_takes_only_text_files(server):
    assert (await ask(server, file(file_data="data:,Hello"), model="m")).status_code == 202
    assert "does not take images" in await refusal(server, file(file_data=data_url(RED)), model="m")


async def test_another_tenants_file_is_not_found(server):
    theirs = new_id("file-")
    server.db(files.begin, theirs, "another", "notes.txt", "user_data")
    server.db(files.append, theirs, b"A secret")
    server.db(files.publish, theirs, None)
    for id in (theirs, "file-\0"):
        assert "is not stored" in await refusal(server, file(file_id=id), status=404)


async def test_files_count_against_the_limits(server):
    red, long = await server.upload(RED), await server.upload(b"a" * 70_000)
    three = [file(file_id=red), image(file_id=red), image(url=data_url(RED))]
    assert "--max-images" in await refusal(server, *three)
    assert "--max-body-bytes" in await refusal(server, *[file(file_id=long)] * 3)
    too_long = await server.upload(b"\0" * 200_001)
    assert "--max-body-bytes" in await refusal(server, file(file_id=too_long))
    assert "too many" in await refusal(server, *[file(file_data="")] * 1025)


async def test_refusals_name_the_cause(server):
    for part, why in [
        (file(file_data=data_url(b"%PDF-1.4\n"), filename="a.pdf"), "'a.pdf' (messages[0]"),
        (file(file_id=await server.upload(b"%PDF-1.7\n\xff")), "truncated PDF"),
        (file(file_data=data_url(TEXT.encode("utf-16-le"))), "nor UTF-8 text"),
        (file(file_data=data_url(RED[:1500])), "damaged"),
        (file(file_data="Plain text!"), "not valid base64"),
        (image(url=f"data:image/png;base64,{base64.b64encode(RED)}"), "`.decode()`"),
        (file(filename="a.txt"), "either a file's id or its data"),
        (image(file_id=await server.upload(b"Text")), "none of the formats"),
        (image(detail="low"), "either a `url` or a `file_id`"),
        *((image(url=path), "reads no paths") for path in ("/home/me/cat", "C:\\a.jpg", "")),
    ]:
        assert why in await refusal(server, part)
