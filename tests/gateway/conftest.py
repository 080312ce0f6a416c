import pytest

from radixq_shared.store import workers


@pytest.fixture(autouse=True)
def workers_stay_alive(monkeypatch):
    """These tests play the workers, and nothing keeps their heartbeats going."""
    monkeypatch.setattr(workers, "STALE_SECONDS", 300)
