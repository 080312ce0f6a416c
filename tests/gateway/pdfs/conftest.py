import pytest

from radixq_gateway.pdfs import process
from radixq_shared.store import workers


@pytest.fixture
def database_url(tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "STALE_SECONDS", 600)  # nothing here keeps a heartbeat going
    return f"sqlite:///{tmp_path / 'radixq.db'}"


@pytest.fixture
def children(monkeypatch):
    """Each child that the test's gateway has started."""
    started, spawn = [], process._spawn

    def recording(*arguments):
        started.append(spawn(*arguments))
        return started[-1]

    monkeypatch.setattr(process, "_spawn", recording)
    return started
