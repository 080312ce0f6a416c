import pytest

from tests.support import simulated_engine


@pytest.fixture
def counting(monkeypatch):
    """The simulated model counts on from its last token, round a cycle of 200."""
    monkeypatch.setattr(simulated_engine, "next_token", lambda history: history[-1] % 200 + 1)
