import pytest

from radixq_gateway.pdfs import process


@pytest.fixture
def database_url(tmp_path):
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
