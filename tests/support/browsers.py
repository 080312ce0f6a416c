"""Headless Chromium. Its tests share a browser, and so their module's event loop."""

import shutil
from urllib.parse import urlsplit

import pytest_asyncio

from tests.support.servers import find_program

# Playwright's own flags already keep it from updating and syncing.
FLAGS = ["--disable-gpu", "--disable-quic", "--no-proxy-server"]
PATIENCE_MS = 60_000
MARKUP = "<img src=x onerror=\"document.title='run'\"><b>bold</b> &amp; </div><script>1</script>"
# The text of each table cell or progress bar that reaches past the window's edge.
OFF_SCREEN = """[...document.querySelectorAll("td, .meter > *")]
  .filter((each) => each.getBoundingClientRect().right > innerWidth)
  .map((each) => each.textContent)"""


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    # Imported here, so that a GPU machine without it can run the other tests.
    from playwright.async_api import async_playwright, expect

    # The shell has no toolbars to draw for each test, and so takes half the CPU.
    program = shutil.which("chromium-headless-shell") or find_program("chromium", "chromium")
    expect.set_options(timeout=PATIENCE_MS)
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(executable_path=program, args=FLAGS)


@pytest_asyncio.fixture(loop_scope="module")
async def page(browser):
    """Its test fails if a script does, if the policy blocks anything, or if it calls elsewhere."""
    complaints, origins = [], set()

    def note(message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            complaints.append(message.text)

    async with await browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        context.set_default_timeout(PATIENCE_MS)
        context.on("weberror", lambda error: complaints.append(error.error))
        context.on("console", note)
        context.on("request", lambda request: origins.add(urlsplit(request.url).netloc))
        yield await context.new_page()
    assert not complaints
    assert len(origins - {""}) == 1


async def sign_in(page, key):
    await page.get_by_label("Admin key").fill(key)
    await page.keyboard.press("Enter")


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def figure(page, label):
    """Its value and its note."""
    return page.locator(".figure", has=page.get_by_text(label, exact=True)).locator("dd")
