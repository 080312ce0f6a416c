import pytest

from radixq import api_client
from radixq.bulk import sender
from tests.support.echo_server import echo_server


@pytest.fixture
def database_url(tmp_path_factory):
    """The command sees only HTTP, so one kind of database is enough."""
    return f"sqlite:///{tmp_path_factory.mktemp('server') / 'radixq.db'}"


@pytest.fixture(autouse=True)
def _quickly(monkeypatch, tmp_path):
    monkeypatch.setattr(sender, "LAST_POLL_SECONDS", sender.FIRST_POLL_SECONDS)
    monkeypatch.setattr(api_client, "RETRY_SECONDS", 0)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def echo(db, store):
    with echo_server(db, store) as server:
        yield server
