"""The child that reads PDFs: how it ends, what it is given, and how tenants share it."""

import asyncio
import base64
import signal
import subprocess
import sys
from contextlib import aclosing, asynccontextmanager, suppress

import httpx2
import psutil
import pytest

from radixq_gateway import file_contents
from radixq_gateway.file_parts import FileLoader
from radixq_gateway.pdfs import process
from radixq_gateway.pdfs.process import PdfProcess
from radixq_gateway.pdfs.protocol import BadPdf
from radixq_gateway.translation.draft import Draft, FileSource
from radixq_shared.ids import new_id
from radixq_shared.jobs import Sampling
from radixq_shared.settings import RequestLimits
from radixq_shared.store.batch import files
from tests.support.listening import listening
from tests.support.pdfs import pdf, slow_page, text
from tests.support.servers import eventually

HELLO, ENDLESS = pdf(text("Hello")), pdf(*[slow_page()] * 20)
PATIENT = RequestLimits(pdf_timeout=3600)
GATEWAY = """
import asyncio, sys
from radixq_gateway.pdfs.process import PdfProcess
from radixq_shared.settings import RequestLimits

async def main():
    async with PdfProcess.start(RequestLimits(pdf_timeout=3600)) as reader:
        await reader.open(sys.stdin.buffer.read(), None)
        print("reading", flush=True)
        await reader.read_page(1)

asyncio.run(main())
"""


async def until(check):
    await asyncio.to_thread(eventually, check, 120)


@asynccontextmanager
async def running(*coroutines):
    tasks = [asyncio.ensure_future(each) for each in coroutines]
    try:
        yield tasks
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


@asynccontextmanager
async def closed_after(loader):
    try:
        yield
    finally:
        await loader.close()


def load(loader, tenant, **source):
    draft = Draft(model="m", prompts=[], sampling=Sampling())
    return loader.load([FileSource("p", **source)], draft, tenant)


def inline(data):
    return base64.b64encode(data).decode()


async def test_the_child_has_no_secrets_and_outlasts_a_signal_to_drain(children, monkeypatch):
    monkeypatch.setenv("RADIXQ_API_KEY", "s3cret")
    async with PdfProcess.start(PATIENT) as reader:
        await reader.open(HELLO, None)
        await reader.read_page(1)
        assert "RADIXQ_API_KEY" not in psutil.Process(children[0].pid).environ()
        children[0].terminate()
        assert await reader.open(HELLO, None) == 1


@pytest.mark.parametrize(
    ("sent", "status", "words"),
    [
        (signal.SIGSEGV, 400, "crashed the PDF reader at page 1"),
        (signal.SIGKILL, 500, "was killed"),
        (signal.SIGSTOP, 400, "--pdf-timeout"),
    ],
)
async def test_a_child_that_fails_is_reported_and_reaped(
    children, monkeypatch, sent, status, words
):
    async with PdfProcess.start(PATIENT) as reader:
        await reader.open(ENDLESS, None)
        children[0].send_signal(sent)
        if sent == signal.SIGSTOP:
            monkeypatch.setattr(process, "STALL_SECONDS", -PATIENT.pdf_timeout)
        with pytest.raises(BadPdf, match=words) as raised:
            await reader.read_page(1)
    assert raised.value.status == status
    assert children[0].returncode is not None


def test_a_gateway_that_is_killed_leaves_no_child():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", GATEWAY], **pipes) as gateway:
        gateway.stdin.write(ENDLESS)
        gateway.stdin.close()
        assert gateway.stdout.readline() == b"reading\n"
        [child] = psutil.Process(gateway.pid).children()
        gateway.kill()

    def has_ended():
        with suppress(psutil.NoSuchProcess):
            return child.status() == psutil.STATUS_ZOMBIE  # a container may have nothing to reap it
        return True

    try:
        eventually(has_ended)
    finally:
        with suppress(psutil.NoSuchProcess):
            child.kill()


async def test_a_client_that_leaves_and_a_gateway_that_stops_leave_no_child(db, store, children):
    db.heartbeat("w")
    content = [{"type": "file", "file": {"file_data": inline(ENDLESS)}}]
    body = {"model": "m", "messages": [{"role": "user", "content": content}]}
    async with listening(db, store, drain_timeout=0) as server:
        async with running(server.http.post("/v1/chat/completions", json=body)):
            await until(lambda: children)
        await until(lambda: children[0].returncode == -signal.SIGKILL)
        staying = httpx2.AsyncClient(base_url=server.url, timeout=None)
        answer = asyncio.ensure_future(staying.post("/v1/chat/completions", json=body))
        await until(lambda: len(children) == 2)
    async with aclosing(staying):
        assert (await answer).status_code == 503
    assert children[1].returncode == -signal.SIGKILL


async def test_one_tenants_pdfs_leave_a_process_for_another(store, children):
    loader = FileLoader(RequestLimits(pdf_timeout=3600, pdf_processes=2), store)
    flood = [load(loader, "ann", data=inline(ENDLESS)) for _ in range(5)]
    async with closed_after(loader), running(*flood):
        await until(lambda: children)
        [[part]], _ = await load(loader, "bob", data=inline(HELLO))
        assert "Hello" in part
        assert len(children) == 2


async def test_requests_that_wait_hold_a_bounded_number_of_uploads(
    db, store, children, monkeypatch
):
    ids = {"ann": new_id("file-"), "bob": new_id("file-")}
    for tenant, data in (("ann", ENDLESS), ("bob", HELLO)):
        db(files.begin, ids[tenant], tenant, "a.pdf", "user_data")
        db(files.append, ids[tenant], data)
        db(files.publish, ids[tenant], None)
    reads, read_range = [], files.read_range
    monkeypatch.setattr(files, "read_range", lambda *a: reads.append(a[1]) or read_range(*a))
    limits = RequestLimits(pdf_timeout=3600, pdf_processes=2, max_body_bytes=len(ENDLESS))
    loader, share = FileLoader(limits, store), file_contents.LARGEST_REQUESTS_AT_ONCE // 2
    flood = [load(loader, "ann", id=ids["ann"]) for _ in range(20)]
    async with closed_after(loader), running(*flood):
        await until(lambda: children and len(reads) >= share)
        await load(loader, "bob", id=ids["bob"])
        assert reads.count(ids["ann"]) == share
