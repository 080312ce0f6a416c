"""The console in Chromium: signing in by link, and what stays on screen when access ends."""

import pytest
from playwright.async_api import expect

from radixq_shared.store.tenants import keys
from tests.support.browsers import card
from tests.support.credentials import admin_token
from tests.support.stores import asking

pytestmark = [pytest.mark.slow, pytest.mark.asyncio(loop_scope="module")]

SECRET = "a private matter"


@pytest.fixture
def job(db):
    return db.complete(request=asking(SECRET)).job_id


async def sign_in(tab, key, label="Admin key"):
    await tab.get_by_label(label).fill(key)
    await tab.keyboard.press("Enter")
    await expect(tab.get_by_role("button", name="Sign out")).to_be_visible()


async def tabs_showing_the_secret(page, server, db, job):
    """A list, a finished request and the playground, each signed in by itself. Also their key."""
    console = f"{server.url}/console"
    key = db(keys.create, "root", True, keys.Quota())
    await server.gateway.keyring.refresh()
    tabs = [page, await page.context.new_page(), await page.context.new_page()]
    for tab, place in zip(tabs, ("requests", f"requests/{job}", "playground"), strict=True):
        await tab.goto(f"{console}#/{place}")
        await sign_in(tab, key)
    for tab in tabs[:2]:
        await expect(tab.get_by_role("main")).to_contain_text(SECRET)
    for label in ("Message", "System prompt"):
        await tabs[2].get_by_label(label).fill(SECRET)
    return tabs, key


async def expect_cleared(tabs):
    for tab in tabs:
        await expect(tab.get_by_label("Admin key")).to_be_visible()
        assert SECRET not in await tab.content()


async def test_every_page_clears_when_its_key_is_revoked(page, server, db, job):
    tabs, _ = await tabs_showing_the_secret(page, server, db, job)
    db(keys.revoke, "root")
    await expect_cleared(tabs)
    await expect(page.get_by_role("alert")).to_contain_text("wrong or revoked")

    await sign_in(tabs[2], db(keys.create, "next", True, keys.Quota()))
    for label in ("Message", "System prompt"):
        await expect(tabs[2].get_by_label(label)).to_have_value("")


async def test_signing_out_clears_every_tab_even_with_the_gateway_away(page, server, db, job):
    tabs, key = await tabs_showing_the_secret(page, server, db, job)
    await page.get_by_role("link", name=SECRET).click()
    await expect(card(page, "Prompt")).to_contain_text(SECRET)
    await page.context.set_offline(True)
    await tabs[2].get_by_role("button", name="Sign out").click()
    for tab in tabs[:2]:
        await expect(tab.get_by_role("main")).not_to_contain_text(SECRET)
    await page.go_back()  # to a list that the tab had remembered
    await expect(page.get_by_role("alert")).to_contain_text("does not answer")
    assert SECRET not in await page.content()
    await page.context.set_offline(False)
    await expect_cleared(tabs)
    await page.reload()
    await sign_in(page, key)
    await expect(page.get_by_role("main")).to_contain_text(SECRET)


async def test_the_link_signs_in_and_its_token_is_in_no_url(page, server, db, job):
    console, token, urls = f"{server.url}/console", admin_token(db.database), []
    page.on("request", lambda request: urls.append(request.url))
    await page.goto(f"{console}#/requests")
    await expect(page.get_by_role("main")).to_contain_text("radixq token")
    await page.get_by_label("Admin token").fill("a-guess")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("alert")).to_contain_text("That token is wrong")

    await page.goto(f"{console}#token={token}")
    await page.get_by_role("link", name="Requests", exact=True).click()
    await expect(page.get_by_role("main")).to_contain_text(SECRET)
    await page.go_back()
    assert not any(token in url for url in [*urls, page.url])

    db(keys.create, "first", False, keys.Quota())
    await expect_cleared([page])
