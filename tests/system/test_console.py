"""The console in Chromium, with keys, PostgreSQL and a model."""

import re

import pytest
from playwright.async_api import expect

from tests.support.batches import ended, jsonl, line, start
from tests.support.browsers import MARKUP, card, sign_in
from tests.support.chats import picture

pytestmark = [pytest.mark.slow, pytest.mark.asyncio(loop_scope="module")]

WITH_A_FILE = """(bytes) => {
  const transfer = new DataTransfer();
  transfer.items.add(new File([new Uint8Array(bytes)], "dropped.png", { type: "image/png" }));
  return transfer;
}"""


async def drop(page, data):
    transfer = await page.evaluate_handle(WITH_A_FILE, list(data))
    await card(page, "Chat").dispatch_event("drop", {"dataTransfer": transfer})
    await expect(page.get_by_label("Remove dropped.png")).to_be_visible()


async def test_only_an_admin_sees_the_fleet_and_a_batch(guarded, page):
    user = guarded.with_new_key()
    lines = [line("a", guarded.model, "A line of a batch"), line("b", "unknown")]
    batch = ended(user.client, start(user.client, jsonl(lines)))
    await page.goto(f"{guarded.url}/console#/requests?batch_id={batch.id}")
    for key, problem in (("wrong", "wrong or revoked"), (user.key, "not an admin's")):
        await sign_in(page, key)
        await expect(page.get_by_role("alert")).to_contain_text(problem)
    await sign_in(page, guarded.key)
    await expect(card(page, "Results").get_by_role("link")).to_have_text(["A line of a batch"])

    await page.get_by_role("link", name="Overview").click()
    await expect(page.get_by_role("row", name=batch.id)).to_contain_text("2 / 2, 1 failed")
    await expect(card(page, "Workers")).to_contain_text(re.compile("ready.*guarded[0-9a-f]{12}cpu"))
    await expect(card(page, "Usage today")).to_contain_text(user.name)
    await expect(card(page, "Tokens").locator("path.line").last).to_have_attribute(
        "d",
        re.compile(r"L[\d.]+,\d{1,2}\b"),  # a point above the axis, which is at 100
    )
    await page.get_by_role("link", name=batch.id).click()
    await expect(card(page, "Lines").locator(".badge")).to_have_text(["completed", "refused"])
    await expect(card(page, "Reasons")).to_contain_text("model_not_found")
    await page.get_by_role("button", name="Sign out").click()
    await page.reload()
    await expect(page.get_by_label("Admin key")).to_be_focused()


async def test_a_dropped_image_is_answered_and_can_be_found_again(guarded, page):
    await page.goto(f"{guarded.url}/console#/playground")
    await sign_in(page, guarded.key)
    message, send = page.get_by_label("Message"), page.get_by_role("button", name="Send")
    await page.get_by_label("Max tokens").fill("8")
    await message.fill(MARKUP)
    await drop(page, b"<html>")
    await send.click()
    await expect(page.get_by_role("alert")).to_contain_text("is a web page")
    await expect(message).to_have_value(MARKUP)
    await page.get_by_label("Remove dropped.png").click()

    await drop(page, picture("red_circle"))
    await send.click()
    job_id = (await page.get_by_text("Open the request").get_attribute("href")).rpartition("/")[2]
    stored = guarded.client.chat.completions.retrieve(job_id).choices[0].message.content
    assert await page.locator(".log .text").all_text_contents() == [MARKUP, "", stored]
    assert (bool(stored), guarded.ended(job_id).images) == (True, 1)

    await page.get_by_role("link", name="Requests").click()
    await page.get_by_label("Text or id").fill("<b>BOLD")
    await page.keyboard.press("Enter")
    await expect(page.locator("mark")).to_have_text("<b>bold")
    await page.locator("mark").click()
    await expect(card(page, "Prompt").locator(".text")).to_have_text(MARKUP)
    await expect(card(page, "Prompt").get_by_role("img")).not_to_have_js_property("naturalWidth", 0)
    steps = ["Queued", guarded.ended(job_id).worker, "Prefill", "Decode"]
    await expect(card(page, "Timeline").get_by_role("listitem")).to_contain_text(steps)
    await expect(page).to_have_title("Request · radixq")
