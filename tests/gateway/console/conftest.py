"""A gateway for Chromium to visit, on SQLite."""

import pytest
import pytest_asyncio

from tests.support.credentials import admin_token
from tests.support.listening import listening


@pytest.fixture
def database_url(tmp_path):
    return f"sqlite:///{tmp_path / 'radixq.db'}"


@pytest_asyncio.fixture(loop_scope="module")
async def server(db, store):
    async with listening(db, store) as server:
        yield server


@pytest_asyncio.fixture(loop_scope="module")
async def console(server, database, page):
    """Its address. The page is signed in with the admin token."""
    await page.add_init_script(f"sessionStorage.setItem('radixq.key', '{admin_token(database)}')")
    return f"{server.url}/console"
