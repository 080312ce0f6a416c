"""A batch's page in Chromium. The test steps the batch and takes the workers' place."""

import json
import re
import threading
from urllib.parse import unquote

import pytest
import pytest_asyncio
from playwright.async_api import expect

from radixq_gateway.console import batch_routes
from radixq_gateway.dialects.registry import DIALECTS
from radixq_shared.jobs import CANCELLED, Choice, Failure, Outcome, Status, Usage
from radixq_shared.store.batch import files
from radixq_shared.store.batch.batches import Stage
from radixq_shared.store.jobs import lifecycle
from radixq_shared.store.tenants import keys
from tests.support.batches import CHAT, jsonl, line
from tests.support.browsers import MARKUP, OFF_SCREEN, card, figure, sign_in
from tests.support.credentials import bearer
from tests.support.in_process import InProcess

pytestmark = [pytest.mark.slow, pytest.mark.asyncio(loop_scope="module")]

ANSWER = Outcome(Status.COMPLETED, [Choice(MARKUP, [5, 6], None, "stop")], Usage(10, 4, 2))
BROKEN = Outcome(Status.FAILED, error=Failure(500, "broken", MARKUP))


@pytest_asyncio.fixture(loop_scope="module")
async def ann(server, db, page):
    """A user's client. The page is signed in with another key, an admin's."""
    db.heartbeat("w")
    user, admin = (db(keys.create, name, name == "root", keys.Quota()) for name in ("ann", "root"))
    await server.gateway.keyring.refresh()
    server.http.headers.update(bearer(user))
    await page.goto(f"{server.url}/console#/requests")
    await sign_in(page, admin)
    await expect(page.get_by_role("main")).to_contain_text("No requests yet")
    return InProcess(db, server.gateway, server.http, DIALECTS)


async def paste(page, text):
    await page.get_by_role("link", name="Requests", exact=True).click()
    await page.get_by_label("Text or id").fill(text)
    await page.keyboard.press("Enter")


def column(page, title):
    return card(page, "Lines").locator(f"td[data-title='{title}']")


async def test_every_line_is_listed_with_its_answer_or_reason(ann, page, monkeypatch):
    monkeypatch.setattr(batch_routes, "LINES_PER_PAGE", 2)
    models = {MARKUP: "m", "b": "unknown", "c": "m", "d": "unknown", "e": "unknown"}
    lines = [line(name, model, user="u-9") for name, model in models.items()]
    batch_id = await ann.create_batch(lines, metadata={"run": MARKUP})
    await ann.advance(batch_id, Stage.RUNNING)
    await page.set_viewport_size({"width": 1280, "height": 500})
    await paste(page, f" {batch_id} ")
    await expect(column(page, "Status")).to_have_text(["queued", "refused"])
    await expect(card(page, "Files")).to_contain_text("OutputWritten when the batch ends")

    ann.complete(1, ANSWER)
    ann.complete(1, BROKEN)
    await ann.advance(batch_id)
    await expect(page.get_by_role("heading", level=1)).to_have_text(f"{batch_id} completed")
    await expect(figure(page, "Unsuccessful")).to_have_text(["4", "4 failed"])
    await expect(card(page, "Metadata")).to_contain_text(MARKUP)
    reasons = card(page, "Reasons").locator("tbody tr")
    await expect(reasons).to_contain_text(["model_not_found32", f"broken13{MARKUP}"])
    await expect(column(page, "custom_id")).to_have_text([MARKUP, "b"])
    await expect(column(page, "Answer or reason")).to_contain_text([MARKUP, "unknown"])

    for label, numbers in (
        ("Next", "34"),
        ("Next", "5"),
        ("Previous", "34"),
        ("model_not_found", "24"),
        ("Next", "5"),
        ("Unsuccessful", "23"),
        ("Next", "45"),
    ):
        await page.get_by_role("link", name=label, exact=True).click()
        await expect(column(page, "Line")).to_have_text([*numbers])
    await page.reload()
    await expect(column(page, "Line")).to_have_text(["4", "5"])
    await expect(page.get_by_role("link", name="Next")).to_have_count(0)
    for label, text, numbers in (("Go to line", "3", "34"), ("Find a custom_id", MARKUP, "1")):
        await page.get_by_label(label).fill(text)
        await page.keyboard.press("Enter")
        await expect(column(page, "Line")).to_have_text([*numbers])

    await (request := column(page, "custom_id").get_by_role("link")).focus()
    assert (position := await page.evaluate("scrollY")) > 0
    await page.keyboard.press("Enter")
    await expect(card(page, "Answer")).to_contain_text(MARKUP)
    await page.go_back()
    await expect(column(page, "Line")).to_have_text(["1"])
    assert await page.evaluate("scrollY") == position

    await request.click()
    facts = [batch_id, "1", MARKUP, "stop"]
    await expect(card(page, "Details").get_by_role("definition")).to_contain_text(["u-9", *facts])
    await page.get_by_role("link", name=batch_id).click()
    await expect(column(page, "Line")).to_have_text(["1", "2"])

    await paste(page, "d")
    await page.get_by_role("link", name=f"Line 4 of {batch_id}").click()
    await expect(column(page, "Status")).to_have_text(["refused"])

    await page.goto(f"{page.url}&after=x")
    await expect(card(page, "Lines").get_by_role("alert")).to_contain_text("after")
    await page.get_by_role("link", name="All", exact=True).click()
    await expect(column(page, "Line")).to_have_text(["1", "2"])


async def test_a_cancelled_batch_shows_its_usage_and_fits_a_phone(ann, page):
    batch_id = await ann.create_batch(line("x" * 60 + str(i), "m") for i in range(60))
    await ann.advance(batch_id, Stage.RUNNING)
    ann.complete(5)
    running = ann.claim(16)
    await ann.call("POST", f"/batches/{batch_id}/cancel")
    await ann.settle(batch_id)
    for claim in running:
        ann.db(lifecycle.finish, claim, Outcome(Status.CANCELLED, [], Usage(10, 0, 100), CANCELLED))
    await ann.advance(batch_id)

    await page.set_viewport_size({"width": 360, "height": 700})
    for tab in ("Batches", "Overview"):
        await page.get_by_role("link", name=tab, exact=True).click()
        await expect(page).to_have_title(f"{tab} · radixq")
        await expect(card(page, "Batches").locator(".meter")).to_have_text("60 / 60, 55 cancelled")
        assert await page.evaluate(OFF_SCREEN) == []
    await page.get_by_role("link", name=batch_id).click()
    await expect(figure(page, "Unsuccessful")).to_have_text(["55", "55 cancelled"])
    await expect(figure(page, "Generated tokens").first).to_have_text("1,610")
    await expect(column(page, "Tokens").filter(has_text="10 → 100")).to_have_count(16)
    assert await page.evaluate(OFF_SCREEN) == []
    assert await page.evaluate("document.documentElement.scrollWidth") == 360


async def test_an_admin_downloads_a_users_files_until_they_are_deleted(ann, page):
    name = "<b>отчёт; 'x'.html"
    data = jsonl([line("a", "m"), line("b", "unknown", "x" * files.CHUNK_BYTES)])
    order = {"input_file_id": await ann.upload(data, name), "endpoint": CHAT}
    batch_id = (await ann.call("POST", "/batches", json=order))["id"]
    await ann.advance(batch_id, Stage.RUNNING)
    ann.complete(1)
    batch = await ann.advance(batch_id)
    await paste(page, batch_id)
    await expect(card(page, "Files")).to_contain_text(f"Input{name}1.05 MB")

    async def download(use):
        async with page.expect_download() as event, page.expect_response("**/content") as sent:
            await page.get_by_label(f"Download the {use}").click()
        saved = await event.value
        assert saved.suggested_filename == f"{batch_id}_{use}.jsonl"
        return (await saved.path()).read_bytes(), (await sent.value).headers["content-disposition"]

    content, header = await download("input")
    encoded = re.fullmatch(r"attachment; filename\*=UTF-8''([\w%.]+)", header, re.ASCII)[1]
    assert (content, unquote(encoded)) == (data, name)
    for use, custom_id in (("output", "a"), ("error", "b")):
        written = json.loads((await download(use))[0])
        assert written["custom_id"] == custom_id

    await ann.call("DELETE", f"/files/{batch['output_file_id']}")
    await page.get_by_label("Download the output").click()
    await expect(card(page, "Files")).to_contain_text("OutputDeleted")
    for use in ("input", "error"):
        await ann.call("DELETE", f"/files/{batch[f'{use}_file_id']}")
    await ann.settle(batch_id)
    await page.reload()
    await expect(card(page, "Files").get_by_role("listitem")).to_contain_text(["Deleted"] * 3)
    await expect(column(page, "Answer or reason")).to_contain_text(["Not stored", "not_found"])
    await paste(page, written["id"])
    await expect(column(page, "Line")).to_have_text(["2"])


async def test_a_download_that_breaks_off_or_is_signed_out_saves_nothing(ann, page, monkeypatch):
    read, may_break, saved = files.read_range, threading.Event(), []

    def read_only_the_start(connection, file_id, start, size):
        if start == 0:
            return read(connection, file_id, start, size)
        may_break.wait()
        return b""

    await paste(page, await ann.create_batch([line("a", "m", "x" * files.CHUNK_BYTES)]))
    monkeypatch.setattr(files, "read_range", read_only_the_start)
    page.on("download", lambda download: saved.append(download))
    button = page.get_by_label("Download the input")
    may_break.set()
    await button.click()
    await expect(page.get_by_role("alert")).to_contain_text("broke off")

    may_break.clear()
    try:
        await button.click()
        await expect(button).to_contain_text("%")
        async with page.expect_event("requestfailed", lambda sent: sent.url.endswith("/content")):
            await page.get_by_role("button", name="Sign out").click()
    finally:
        may_break.set()
    assert not saved


async def test_a_file_that_failed_validation_shows_why(ann, page, monkeypatch):
    monkeypatch.setattr(batch_routes, "BATCHES_PER_PAGE", 1)
    await ann.advance(batch_id := await ann.create_batch([line(MARKUP, "m")] * 2))
    await ann.create_batch([line("newer", "m")])
    await page.get_by_role("link", name="Batches", exact=True).click()
    await page.get_by_role("link", name="Older").click()
    await page.get_by_role("link", name=batch_id).click()
    await expect(card(page, "Why the batch failed")).to_contain_text("2duplicate_custom_id")
    await expect(card(page, "Files")).to_contain_text("OutputThe batch ended without this file")
