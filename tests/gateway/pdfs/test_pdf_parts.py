"""PDFs in requests: what a job gets from them, and why some are refused."""

import asyncio
import base64
import io
import tarfile
import zipfile
import zlib
from contextlib import asynccontextmanager
from functools import partial

import pytest

from radixq_gateway.pdfs.damage import is_truncated
from radixq_gateway.pdfs.markers import find_pdf
from radixq_gateway.pdfs.reader import PAGE_TOKENS, PICTURE_NOTE
from radixq_shared.store.batch.batches import Stage
from radixq_shared.store.jobs import records
from radixq_shared.store.workers import WorkerState
from tests.support.batches import line
from tests.support.in_process import InProcess
from tests.support.pdfs import Page, bomb, pdf, picture, slow_page, text
from tests.support.sites import site_with

HELLO = pdf(text("Hello"))
HELLO_PAGE = '<page number="1">\nHello\n</page>'
DEFLATED = zlib.compress(text("Hello").encode())
AS_JOB = {"prefer": "respond-async"}


@pytest.fixture
def serving(db, store):
    """The model `m` takes only text. `v` takes images too, and has room for two whole pages."""

    @asynccontextmanager
    async def serving(**limits):
        db.heartbeat("seeing", model="v", accepts_images=True, context_length=2 * PAGE_TOKENS)
        async with InProcess.open(db, store, **{"max_image_pixels": 100_000} | limits) as server:
            yield server

    return serving


@pytest.fixture
async def server(serving):
    async with serving(allow_private_urls=True) as server:
        yield server


@pytest.fixture
def site():
    with site_with({"hello.pdf": HELLO, "login.html": b"<!doctype html><html>Sign in"}) as url:
        yield url


def encoded(data):
    return base64.b64encode(data).decode()


def file(data, name="a.pdf", **fields):
    return {"type": "file", "file": {"file_data": encoded(data), "filename": name, **fields}}


def ask(server, *parts, model="m", path="/v1/chat/completions", headers=AS_JOB):
    body = {"model": model, "max_tokens": 1, "messages": [{"role": "user", "content": parts}]}
    return server.http.post(path, json=body, headers=headers)


def respond(server, *parts, model="m", **fields):
    body = {"model": model, "input": [{"role": "user", "content": parts}], **fields}
    return server.http.post("/v1/responses", json=body, headers=AS_JOB)


def messages_of(server, response):
    return server.db(records.read_request, response.raise_for_status().json()["id"]).chat.messages


def shown(server, response):
    """The job's last message, with each image as its detail in braces."""
    parts = messages_of(server, response)[-1].parts
    return "".join(part if isinstance(part, str) else f"{{{part.detail}}}" for part in parts)


def refusal(response, code=None):
    assert response.status_code == 400, response.text
    error = response.json()["error"]
    assert code in (None, error.get("code"))
    return error["message"]


async def test_a_text_model_gets_each_pages_text(server):
    report = pdf(text("One"), "", picture(400, 300) + text("Three"))
    assert shown(server, await ask(server, file(report))) == (
        '<document>\n<source>a.pdf</source>\n<page number="1">\nOne\n</page>\n'
        f'<page number="2">\n</page>\n'
        f'<page number="3">\nThree\n{PICTURE_NOTE}\n</page>\n</document>'
    )


async def test_a_vision_model_gets_each_pages_image_and_text(server):
    response = await ask(server, file(pdf(text("One"), picture()), name=None), model="v")
    assert shown(server, response) == (
        '<document>\n<page number="1">{auto}One\n</page>\n'
        '<page number="2">{auto}</page>\n</document>'
    )


async def test_a_long_documents_pages_are_small_unless_they_are_scans(server):
    report = pdf(text("One"), picture(), text("Three"))
    parts = [file(report, detail=detail) for detail in ("auto", "high", "low")]
    [message] = messages_of(server, await ask(server, *parts, model="v"))
    details = [part.detail for part in message.parts if not isinstance(part, str)]
    assert details == ["low", "auto", "low", *["auto"] * 3, *["low"] * 3]


async def test_a_text_model_is_refused_a_document_with_any_scanned_page(server):
    mixed = pdf(text("One"), picture(), "", picture())
    message = refusal(await ask(server, file(mixed)), "unsupported_file")
    assert "'a.pdf' (messages[0].content[0]) has no readable text on pages 2, 4 of 4" in message
    assert "the model 'm' does not take images" in message
    assert "9, 10 and 2 more of 12" in refusal(await ask(server, file(pdf(*[picture()] * 12))))


async def test_a_watermark_does_not_make_a_scan_readable_but_a_report_may_have_a_cover(server):
    marked = picture() + text("CONFIDENTIAL")
    assert "on pages 1, 3 of 3" in refusal(await ask(server, file(pdf(marked, "", marked))))
    recognised = picture() + text(*["The total is due."] * 5, invisible=True)
    assert "CONFIDENTIAL" in shown(server, await ask(server, file(pdf(marked, recognised))))


async def test_a_model_is_what_its_live_workers_are_or_else_its_last(server):
    stopped = partial(server.db.heartbeat, state=WorkerState.STOPPED, accepts_images=True)
    stopped("old", model="m", name="old")
    stopped("seeing", model="v")
    assert [model.name for model in await server.gateway.fleet.refresh()] == ["m"]
    assert "{" not in shown(server, await ask(server, file(HELLO), model="m"))
    assert "{low}" in shown(server, await ask(server, file(HELLO), model="v"))


async def test_a_request_that_waits_for_a_worker_holds_no_pages(server, children):
    server.db.heartbeat("seeing", WorkerState.STOPPED, model="v", accepts_images=True)
    await server.gateway.fleet.refresh()
    waiting = asyncio.ensure_future(ask(server, file(HELLO), model="v", headers={}))
    while 'awaiting_worker{model="v"} 1' not in (await server.http.get("/metrics")).text:
        assert not waiting.done()
    assert not children
    server.db.heartbeat("back", model="v", accepts_images=True)
    assert (await server.answered(waiting)).status_code == 200
    assert len(children) == 1


async def test_responses_takes_data_an_upload_and_a_url(server, site, children):
    parts = [
        {"file_data": f"data:application/pdf;base64,{encoded(HELLO)}", "filename": "a.pdf"},
        {"file_id": await server.upload(HELLO, "a.pdf", purpose="user_data")},
        {"file_url": f"{site}/hello.pdf", "filename": "a.pdf"},
    ]
    response = await respond(server, *({"type": "input_file", **part} for part in parts))
    document = f"<document>\n<source>a.pdf</source>\n{HELLO_PAGE}\n</document>"
    assert shown(server, response) == document * 3
    assert len(children) == 1


async def test_anthropic_takes_data_and_a_url_in_a_tools_result_too(server, site):
    sources = [
        {"type": "base64", "media_type": "application/pdf", "data": encoded(HELLO)},
        {"type": "url", "url": f"{site}/hello.pdf"},
    ]
    documents = [{"type": "document", "source": source} for source in sources]
    result = {"type": "tool_result", "tool_use_id": "1", "content": documents}
    response = await ask(server, result, *documents, path="/v1/messages")
    contents = [(each.role, "".join(each.parts)) for each in messages_of(server, response)]
    both = f"<document>\n{HELLO_PAGE}\n</document>" * 2
    assert contents == [("tool", both), ("user", both)]
    login = {"type": "document", "source": {"type": "url", "url": f"{site}/login.html"}}
    assert "is a web page" in refusal(await ask(server, login, path="/v1/messages"))


async def test_a_url_is_under_the_guards_on_downloads(serving, site):
    part = {"type": "input_file", "file_url": f"{site}/hello.pdf"}
    async with serving() as server:
        assert "--allow-private-urls" in refusal(await respond(server, part))
    async with serving(allow_private_urls=True, max_body_bytes=len(HELLO) - 1) as server:
        assert "--max-body-bytes" in refusal(await respond(server, part))
        assert "404" in refusal(await respond(server, part | {"file_url": f"{site}/gone"}))


async def test_a_bad_pdf_fails_only_its_own_line_of_a_batch(server):
    lines = [line("bad", "m", [file(HELLO[:-99])]), line("good", "m", [file(HELLO)])]
    batch_id = await server.create_batch(lines)
    await server.advance(batch_id, Stage.RUNNING)
    [job_id] = server.complete(1)
    assert HELLO_PAGE in server.db(records.read_request, job_id).chat.messages[0].parts[0]
    [failed] = await server.results((await server.advance(batch_id))["error_file_id"])
    assert "truncated" in failed["response"]["body"]["error"]["message"]


async def test_a_repeated_request_gets_the_same_job_and_is_not_read_again(server, children):
    headers = AS_JOB | {"idempotency-key": "k"}
    first, again = [await ask(server, file(HELLO), model="v", headers=headers) for _ in range(2)]
    assert first.json()["id"] == again.json()["id"]
    assert len(children) == 1


async def test_later_turns_get_the_same_pages(server):
    scan = {"type": "input_file", "file_data": encoded(pdf(picture()))}
    question = {"type": "input_text", "text": "And?"}
    items = [{"role": "user", "content": [scan]}]
    conversation = await server.call("POST", "/conversations", json={"items": items})
    first = await respond(server, scan, model="v")
    server.complete(1)
    for link in (
        {"previous_response_id": first.json()["id"]},
        {"conversation": conversation["id"]},
    ):
        later = await respond(server, question, model="v", **link)
        assert messages_of(server, later)[0] == messages_of(server, first)[0]


async def test_a_conversation_takes_no_pdf_that_every_model_would_be_refused(server):
    locked = {"type": "input_file", "file_data": encoded(pdf("", password="x"))}
    body = {"items": [{"role": "user", "content": [locked]}]}
    assert "password" in refusal(await server.http.post("/v1/conversations", json=body))


async def test_files_as_people_have_them_give_the_clean_files_text(server):
    files = [
        HELLO,
        b"\xef\xbb\xbf\r\n" + HELLO,
        b"Warning: headers already sent\n" * 100 + HELLO,
        HELLO + b"\0" * 5000 + b"<html>",
        HELLO.replace(b"\xe2\xe3\xcf\xd3", b""),  # which makes the cross-reference table wrong
        pdf(text("Hello"), password=""),
        pdf(Page(DEFLATED[:-4])),  # with no checksum
    ]
    response = await ask(server, *(file(each, name=None) for each in files))
    assert shown(server, response) == f"<document>\n{HELLO_PAGE}\n</document>" * len(files)


async def test_a_text_about_pdfs_stays_text(server, children):
    example = "%PDF-1.4\n1 0 obj\n<<>>\nendobj\ntrailer\n%%EOF\n"
    for notes in ("%PDF-1.7 starts a file.", f"For example:\n```\n{example}```\n"):
        assert shown(server, await ask(server, file(notes.encode(), name=None))) == notes
    extracted = {"type": "file", "file": {"file_data": "data:text/plain,Hi", "filename": "a.pdf"}}
    assert "\nHi\n" in shown(server, await ask(server, extracted))
    assert not children


def test_an_archive_of_pdfs_is_no_pdf():
    zipped, tarred, member = io.BytesIO(), io.BytesIO(), tarfile.TarInfo("a.pdf")
    member.size = len(HELLO)
    with zipfile.ZipFile(zipped, "w") as zip, tarfile.open(fileobj=tarred, mode="w") as tar:
        zip.writestr("a.pdf", HELLO)
        tar.addfile(member, io.BytesIO(HELLO))
    assert [find_pdf(each.getvalue(), is_text=False) for each in (zipped, tarred)] == [None, None]


def test_a_file_that_is_cut_after_an_earlier_ending_is_truncated():
    assert not is_truncated(HELLO + HELLO)
    assert is_truncated(HELLO + HELLO[:200])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (pdf(text("Hello"), password="secret"), "needs a password"),
        (pdf("", password="").replace(b"/Standard", b"/Adobe.XY"), "certificate or with DRM"),
        (b"%PDF-1.7\n\xff\xfe nothing \n%%EOF", "is a damaged PDF"),
        (pdf("", "").replace(b"6 0 obj\n<<", b"6 0 obj\n  "), "page 2 cannot be read"),
        (pdf(text("One"), Page(DEFLATED[:9] + bytes(9) + DEFLATED[18:])), "part of it is corrupt"),
        (HELLO[: len(HELLO) // 2], "is a truncated PDF"),
        (pdf(), "no pages"),
        (pdf("", ""), "all blank"),
        (pdf(text("Please wait"), catalog="/NeedsRendering true", form="/XFA[]"), "XFA form"),
        (b"", "is empty"),
        (b"<html>404", "is a web page"),
        (b"Not found", "is not a PDF"),
        (b"\0" * 99 + HELLO[99:], "is not a PDF"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_refusal_names_the_file_and_the_cause(server, data, cause):
    message = refusal(await ask(server, file(data)), "invalid_file")
    assert message.startswith("The file 'a.pdf' (messages[0].content[0]) ")
    assert cause in message


async def test_a_pdf_is_no_image(server):
    part = {"type": "image_url", "image_url": {"file_id": await server.upload(HELLO)}}
    assert "Send it as a file" in refusal(await ask(server, part, model="v"))


async def test_the_limits_on_pages_cover_all_of_a_requests_files(serving):
    two = file(pdf(text("a"), text("b")))
    async with serving(max_pdf_pages=3, max_images=1) as server:
        message = refusal(await ask(server, two, two), "limit_exceeded")
        assert "has 2 pages, which makes 4 in this request, and --max-pdf-pages is 3" in message
        slow = file(pdf(slow_page(), ""))  # refused before its first page is drawn
        message = refusal(await ask(server, slow, model="v"), "limit_exceeded")
        assert "--max-images is 1. Split the file, send it to a text model" in message


@pytest.mark.parametrize(
    ("page", "limits"),
    [
        (slow_page(), {"pdf_timeout": 1}),
        (bomb(900), {"max_pdf_memory": 128 << 20}),
        (Page(text(*["word " * 20] * 400, size=1)), {"max_body_bytes": 20_000}),
    ],
    ids=["time", "memory", "size"],
)
async def test_a_costly_page_is_stopped_at_a_limit(serving, children, page, limits):
    async with serving(**limits) as server:
        message = refusal(await ask(server, file(pdf(text("Hello"), page))), "limit_exceeded")
    [name] = limits
    assert "'a.pdf'" in message
    assert "at page 2" in message
    assert f"(--{name.replace('_', '-')})" in message
    assert [child.returncode is not None for child in children] == [True]
