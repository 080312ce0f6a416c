import pytest

from tests.support.teams import Company


@pytest.fixture
async def company(db, store, database_url):
    async with Company.open(db, store, database_url) as company:
        yield company
