import pytest

from radixq_gateway.jobs import feeds
from radixq_shared.store.models import retirement
from tests.support.declared_models import Platform


@pytest.fixture
async def platform(db, store, monkeypatch):
    """The model `m` has a worker."""
    monkeypatch.setattr(feeds, "FULL_POLL_SECONDS", 0)  # no worker tells the gateway of an end
    monkeypatch.setattr(retirement, "NOTICE_SECONDS", 0)
    async with Platform.open(db, store) as platform:
        yield platform
