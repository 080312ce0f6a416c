"""Finding requests in Chromium, and coming back to what was found."""

from decimal import Decimal

import pytest
from playwright.async_api import expect

from radixq_gateway.console import request_routes
from radixq_shared.jobs import Failure, Outcome, Status
from radixq_shared.store.models import declared
from radixq_shared.store.reports import search
from radixq_shared.store.sql.clock import now
from radixq_shared.store.tenants import keys, tenants
from tests.support.browsers import MARKUP, card, figure, sign_in
from tests.support.stores import asking

pytestmark = [pytest.mark.slow, pytest.mark.asyncio(loop_scope="module")]


async def look_for(page, text, label="Text or id"):
    await page.get_by_label(label, exact=True).fill(text)
    await page.keyboard.press("Enter")


def found(page):
    return card(page, "Results").locator("tbody").get_by_role("link")


async def test_a_search_goes_further_back_by_keyboard(console, page, db, monkeypatch):
    monkeypatch.setattr(search, "TEXT_SLICE", 2)
    monkeypatch.setattr(request_routes, "SEARCH_SECONDS", 0)
    failure = Outcome(Status.FAILED, error=Failure(500, "broken", MARKUP))
    works = [db.complete(failure, request=asking("a needle"), metadata={MARKUP: MARKUP})]
    works += [db.complete(request=asking("straw")) for _ in range(3)]
    for age, work in enumerate(reversed(works)):
        db.change(work, created_at=now(-1000 * age))
    await page.goto(f"{console}#/requests")
    await look_for(page, "NEEDLE")
    await expect(card(page, "Results")).to_contain_text("No match so far")
    await page.reload()
    await page.get_by_role("button", name="Search further back").press("Enter")
    await expect(page.get_by_role("link", name="a needle")).to_be_focused()
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("alert")).to_have_text(f"broken {MARKUP}")
    await expect(card(page, "Metadata")).to_contain_text(MARKUP * 2)


async def test_a_search_that_finds_nothing_says_what_to_try(server, page, db):
    db.complete(request=asking("a walrus"), batch_id="b", key_name="Legal")
    db(keys.create, "Legal", False, keys.Quota())
    root = db(keys.create, "root", True, keys.Quota())
    await server.gateway.keyring.refresh()
    await page.goto(f"{server.url}/console#/requests")
    await sign_in(page, root)
    await expect(page.locator("#key_name-offers option").first).to_have_attribute("value", "Legal")

    await look_for(page, "walrus")
    await expect(card(page, "Results")).to_contain_text("The lines of batches were left out")
    await page.get_by_role("link", name="Search them too").click()
    await expect(found(page)).to_have_text(["a walrus"])

    await look_for(page, " legal ", "Key")
    await expect(card(page, "Results")).to_contain_text("Did you mean the key Legal?")
    await page.get_by_role("link", name="Legal").click()
    await expect(found(page)).to_have_text(["a walrus"])


async def test_going_back_restores_the_filters_rows_and_position(console, page, db, monkeypatch):
    monkeypatch.setattr(request_routes, "PAGE", 8)
    for number in range(20):
        db.change(db.complete(request=asking(f"note {number}.")), created_at=now(-1000 * number))
    await page.set_viewport_size({"width": 1000, "height": 400})
    await page.goto(f"{console}#/requests")
    await look_for(page, "note")
    await expect(page.locator("mark")).to_have_count(8)
    await page.get_by_role("button", name="Show older").click()
    await expect(found(page)).to_have_count(16)
    await (row := page.get_by_role("link", name="note 12.")).focus()
    position = await page.evaluate("scrollY")
    assert position > 400
    db.complete(request=asking("a newer note"))

    for go_back in (page.go_back, page.get_by_role("link", name="← Back").click):
        await page.keyboard.press("Enter")
        await expect(card(page, "Prompt")).to_contain_text("note 12.")
        assert await page.evaluate("scrollY") == 0
        await go_back()
        await expect(row).to_be_focused()
        await expect(page.get_by_label("Text or id")).to_have_value("note")
        await expect(found(page)).to_have_text([f"note {number}." for number in range(16)])
        assert await page.evaluate("scrollY") == position

    await page.get_by_role("button", name="Show older").click()
    await expect(found(page)).to_have_count(20)
    await page.get_by_role("link", name="Requests", exact=True).click()
    await expect(found(page).first).to_have_text("a newer note")


async def test_server_errors_lead_to_just_those_requests(console, page, db):
    def fail(text, status, **changes):
        outcome = Outcome(Status.FAILED, error=Failure(status, f"e{status}", "No."))
        return db.complete(outcome, request=asking(text), **changes)

    db.heartbeat("w")
    db.change(fail("too old", 500), created_at=now(-7200), finished_at=now(-7200))
    db.change(fail("slow to fail", 504), created_at=now(-7200))
    fail("a line", 500, batch_id="b")
    fail("the client's mistake", 400)
    for link in (
        figure(page, "Server errors").get_by_text("2", exact=True),
        page.get_by_text("See the server"),
    ):
        await page.goto(console)
        await link.click()
        await expect(found(page)).to_have_text(["a line", "slow to fail"])
    await page.get_by_role("link", name="Ended since").click()
    await expect(found(page)).to_have_count(3)
    await look_for(page, "e504", "Error code")
    await expect(found(page)).to_have_text(["slow to fail"])


async def test_a_request_is_found_by_the_id_in_its_header(server, console, page, db):
    db.heartbeat("w")
    body = {"model": "m", "input": "Hello", "user": MARKUP, "background": True}
    request_id = (await server.http.post("/v1/responses", json=body)).headers["x-request-id"]
    server.complete(*await server.claim(), "Hi")
    db.complete(request=asking("another"))
    await page.goto(f"{console}#/requests?status=failed")
    await look_for(page, request_id)
    await found(page).click()
    await expect(card(page, "Details").locator("dd")).to_contain_text([MARKUP, request_id, "stop"])
    await page.get_by_role("link", name=MARKUP).click()
    await expect(found(page)).to_have_text(["Hello"])


async def test_a_request_shows_its_team_and_its_cost(console, page, db):
    db(lambda connection: declared.write(connection, "m", output_price=Decimal("0.40")))
    tenant = db(tenants.create, "legal", False)
    await page.goto(f"{console}#/requests/{db.complete(tenant=tenant).job_id}")
    await expect(card(page, "Details").locator("dd")).to_contain_text(["legal", "0.0000008"])
