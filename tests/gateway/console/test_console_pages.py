"""The console in Chromium, over a store that is put in the states which real traffic seldom is."""

import json
import re

import pytest
from playwright.async_api import expect

from radixq_gateway.console import history
from radixq_shared.messages import Work
from radixq_shared.store import schema
from radixq_shared.store.jobs import lifecycle, records, recovery
from radixq_shared.store.sql.clock import now
from radixq_shared.store.tenants.webhooks import JOB_EVENTS_ONLY
from tests.support.browsers import MARKUP, OFF_SCREEN, card, figure
from tests.support.stores import DONE, asking

pytestmark = [pytest.mark.slow, pytest.mark.asyncio(loop_scope="module")]

HOLD_THE_ANSWER = """
const realFetch = fetch;
window.fetch = async (url, options) => {
  if (!String(url).endsWith("/chat/completions")) return realFetch(url, options);
  window.asked = JSON.parse(options.body);
  const start = (stream) => (window.arrive = (text) => stream.enqueue(text));
  return new Response(new ReadableStream({ start }).pipeThrough(new TextEncoderStream()));
};
"""


async def test_an_empty_fleet_says_what_to_do_and_an_outage_is_reported(console, page):
    main = page.get_by_role("main")
    for place, advice in (
        ("#/requests", "No requests yet"),
        ("#/requests/chatcmpl-1", "There is no such request"),
        ("#/playground", "No worker serves a model that can chat"),
        ("#/nothing", "There is no such page"),
        ("#/", "No request ended in this time"),
    ):
        await page.goto(console + place)
        await expect(main).to_contain_text(advice)
    await expect(card(page, "Workers")).to_contain_text("radixq worker MODEL")
    await expect(page.get_by_role("alert")).to_have_text(re.compile("Down. No worker"))

    # The page's polls fail and recover one by one. A list waits until there is only one alert.
    await page.context.set_offline(True)
    await expect(page.get_by_role("alert")).to_have_text([re.compile("gateway does not answer")])
    await page.context.set_offline(False)
    await expect(page.get_by_role("alert")).to_have_text([re.compile("Down. No worker")])


async def test_the_overview_shows_load_and_keeps_the_focus_as_it_changes(console, page, db):
    db.heartbeat("busy", model=MARKUP)
    db.heartbeat("gone", model=MARKUP)
    db.silence("gone", 400)
    db.complete(key_name="ann")
    await page.goto(console)
    await expect(page.get_by_text("Worker gone has gone silent")).to_be_visible()
    await expect(card(page, "Cache hit rate")).to_contain_text("Cached 40%")
    await expect(card(page, "Usage today")).to_contain_text("ann")
    await (link := page.get_by_role("link", name="busy")).focus()

    db.change(db.accept(model=MARKUP, held=True), created_at=now(-20))
    full = schema.workers.update().filter_by(id="busy").values(running=4, kv_used=48)
    db(lambda connection: connection.execute(full))
    await expect(page.get_by_text(f"{MARKUP} is at capacity")).to_be_visible()
    await expect(page.get_by_role("row").filter(has=link)).to_contain_text("4 / 448 / 64")
    await expect(link).to_be_focused()


async def test_a_retried_request_counts_once(console, page, db, monkeypatch):
    monkeypatch.setattr(history, "READS_PER_BUCKET", 300)
    db.heartbeat("w")
    work = db.accept(timeout=-1, request=asking("Hello"))
    db(recovery.expire_overdue)
    db.change(work, created_at=now(-4 * 3600 - 1200), finished_at=now(-4 * 3600))
    await page.goto(f"{console}#/?span=6h")
    await expect(figure(page, "Server errors")).to_have_text(["1", "in the last 6 h"])

    with db.database.writing() as connection:  # or the gateway's sweep could come in between
        assert records.retry(connection, work.job_id, JOB_EVENTS_ONLY)
        claim = lifecycle.claim(connection, Work(work.job_id, work.dispatch + 1), "w")
    db(lifecycle.finish, claim, DONE, 1.0)
    await expect(figure(page, "Server errors").first).to_have_text("0")
    await expect(figure(page, "Cache hit rate").first).to_have_text("40%")
    await expect(figure(page, "Requests").first).to_have_text("1")

    await page.goto(f"{console}#/requests/{work.job_id}")
    retried = re.compile(r"Retried 4[.\d]* h after it ended \(expired\)")
    steps = ["Queued20 min", retried, "Attempt 1", "Decode"]
    await expect(card(page, "Timeline").get_by_role("listitem")).to_contain_text(steps)
    await expect(figure(page, "Total").first).to_have_text(re.compile(r"^2\d min"))
    await page.goto(f"{console}#/requests")
    await expect(card(page, "Results")).to_contain_text(re.compile(r"retried.*2\d min2\d min"))


async def test_the_timeline_shows_each_attempt_as_it_happens(console, page, db):
    work = db.accept(request=asking("Hello"))
    db.change(work, created_at=now(-1000))
    first = db(lifecycle.claim, work, "first")
    db.change(work, started_at=now(-900))
    _, again = db(lifecycle.release, first, True)
    second = db(lifecycle.claim, again, "second")
    await page.goto(f"{console}#/requests/{work.job_id}")
    steps = card(page, "Timeline").get_by_role("listitem")
    await expect(steps.last).to_contain_text("Attempt 2 on second running")
    await expect(card(page, "Answer")).to_contain_text("No answer yet")

    db(lifecycle.finish, second, DONE, 1.0)
    expected = ["Queued", "Attempt 1 on first crashed", "on second completed", "Prefill", "Decode"]
    await expect(steps).to_contain_text(expected)
    await expect(card(page, "Timeline")).to_contain_text("went to an attempt whose engine crashed")
    await expect(card(page, "Answer")).not_to_contain_text("No answer yet")


async def test_the_playground_shows_an_answer_while_it_arrives(console, page, db):
    db.heartbeat("w1")
    await page.add_init_script(HOLD_THE_ANSWER)
    await page.goto(f"{console}#/playground")
    await page.get_by_label("Message").fill("Hello")
    await page.get_by_role("button", name="Send").click()
    await page.wait_for_function("() => window.arrive")
    assert await page.evaluate("asked.stream") is True

    first, second = (
        f"data: {json.dumps({'id': 'a', 'choices': [{'delta': {'content': text}}]})}\n\n"
        for text in ("One", " two")
    )
    answer = page.locator(".log .text").last
    await page.evaluate("text => arrive(text)", first + second[:20])
    await expect(answer).to_have_text("One")
    await expect(stop := page.get_by_role("button", name="Stop")).to_be_visible()
    await page.evaluate("text => arrive(text)", second[20:] + "data: [DONE]\n\n")
    await expect(answer).to_have_text("One two")
    await expect(stop).to_be_hidden()


async def test_the_playground_loses_no_text_and_sends_a_double_click_once(console, page, db):
    db.heartbeat("w1")
    await page.goto(f"{console}#/playground")
    message, stop = page.get_by_label("Message"), page.get_by_role("button", name="Stop")
    await message.fill("First")
    await page.get_by_role("button", name="Send").dblclick()
    await expect(page.get_by_role("log").get_by_role("heading")).to_have_text(["user", "assistant"])
    await expect(message).to_have_value("")

    await message.fill("Second")
    await stop.click()
    await expect(page.get_by_role("log")).to_contain_text("FirstNot answered")
    await expect(message).to_have_value("Second")

    async with page.expect_request("**/chat/completions") as sent:
        await message.press("Enter")
    assert (await sent.value).post_data_json["messages"][0]["content"] == "Second"
    await stop.click()
    await expect(message).to_have_value("Second")


async def test_every_page_fits_a_phone_and_the_theme_is_remembered(console, page, db):
    db.heartbeat("w" * 60, model="m" * 200)
    work = db.complete(request=asking("x" * 500), model="m" * 200)
    await page.set_viewport_size({"width": 360, "height": 700})
    await page.emulate_media(color_scheme="dark")
    for place in ("", "requests", f"requests/{work.job_id}", "playground"):
        await page.goto(f"{console}#/{place}")
        await expect(page.get_by_role("heading", level=1)).to_contain_text(
            place.rpartition("/")[2] or "overview", ignore_case=True
        )
        await expect(page.get_by_role("main")).to_contain_text("m" * 200)
        assert await page.evaluate("document.documentElement.scrollWidth") == 360, place
        assert await page.evaluate(OFF_SCREEN) == [], place

    await expect(page.get_by_role("banner")).to_have_css("background-color", "rgb(24, 27, 34)")
    await page.get_by_label("Switch between light and dark").click()
    await page.reload()
    await expect(page.get_by_role("banner")).to_have_css("background-color", "rgb(255, 255, 255)")
