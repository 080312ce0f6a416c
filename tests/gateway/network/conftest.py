from contextlib import AsyncExitStack

import pytest

from tests.support.listening import listening


@pytest.fixture
def database_url(tmp_path):
    return f"sqlite:///{tmp_path / 'radixq.db'}"


@pytest.fixture
def worker(db):
    """The model `m` has a worker."""
    db.heartbeat("w", accepts_images=True)


@pytest.fixture
async def start(db, store, worker):
    """Starts a gateway with the given settings."""
    async with AsyncExitStack() as stack:
        yield lambda **settings: stack.enter_async_context(listening(db, store, **settings))
