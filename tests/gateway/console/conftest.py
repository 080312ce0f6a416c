"""A gateway for Chromium to visit, on SQLite."""

import pytest
import pytest_asyncio

from radixq_shared.store import workers
from tests.support.credentials import admin_token
from tests.support.listening import listening


@pytest.fixture
def database_url(tmp_path):
    return f"sqlite:///{tmp_path / 'radixq.db'}"


@pytest_asyncio.fixture(loop_scope="module")
async def server(db, store, monkeypatch):
    monkeypatch.setattr(workers, "STALE_SECONDS", 300)  # nothing here keeps a heartbeat going
    async with listening(db, store) as server:
        yield server


@pytest_asyncio.fixture(loop_scope="module")
async def console(server, database, page):
    """Its address. The page has followed the link that signs it in."""
    address = f"{server.url}/console"
    await page.goto(f"{address}#token={admin_token(database)}")
    await page.get_by_role("heading", name="Overview").wait_for()
    await page.goto("about:blank")
    return address
