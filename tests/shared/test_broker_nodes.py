"""What people type after --broker."""

import pytest

from radixq_shared.broker.nodes import address, parse_nodes
from radixq_shared.errors import CommandError


@pytest.mark.parametrize(
    "text",
    [
        "amqp://me:a,b;c@one/prod,amqp://me:a,b;c@two:5673/prod,amqp://me:a,b;c@[::1]/prod",
        "amqp://me:a,b;c@one/prod; amqp://me:a,b;c@two:5673/prod; amqp://me:a,b;c@[::1]/prod;",
        " amqp://me:a,b;c@one/prod\namqp://me:a,b;c@two:5673/prod AMQP://me:a,b;c@[::1]/prod\n",
        "amqp://me:a,b;c@one,two:5673,[::1]/prod",
        "amqp://me:a%2Cb;c@one:5672, two:5673, [::1]:5672/prod",
    ],
)
def test_a_list_of_nodes(text):
    nodes = parse_nodes(text)
    assert [address(node) for node in nodes] == ["one:5672", "two:5673", "[::1]:5672"]
    for node in nodes:
        assert (node.credentials.username, node.credentials.password) == ("me", "a,b;c")
        assert (node.virtual_host, node.heartbeat) == ("prod", 5)


@pytest.mark.parametrize("password", ["a[b]", "a[b", "a@b:c", "a b", "100%", "a℀"])
def test_a_password_as_it_is_typed(password):
    [node] = parse_nodes(f"amqp://me:{password}@one")
    assert (node.credentials.password, node.host) == (password, "one")


def test_options_apply_to_every_host():
    nodes = parse_nodes("amqps://one,two?heartbeat=9")
    assert [(node.port, node.heartbeat) for node in nodes] == [(5671, 9)] * 2
    assert all(node.ssl_options.context.check_hostname for node in nodes)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("one:5672,two:5672", "must begin with amqp://"),
        ("amqp://me:secret/x@one", "/ as %2F"),
        ("amqp://me:secret#x@one", "# as %23"),
        ("amqp://me:secret?x@one", r"\? as %3F"),
        ("amqp://me:x@secret/x@one", "/ as %2F"),
        ("amqp://me:secret", "must be NAME or NAME:PORT"),
        ("amqp://me:secret@one/prod,me:secret@two/prod", "After the hosts, write @ as %40"),
        ("amqp://me:secret@one?heartbeat=3,amq://me:secret@two", "begin each URL with amqp://"),
        ("amqp://me:secret@one|amqp://me:secret@two", "put commas between them"),
        ("amqp://one/prod,two/prod", "virtual host once, after the last host"),
        ("amqp://one,amqp://two/prod", "same scheme and virtual host"),
        ("amqps://one,amqp://two", "same scheme and virtual host"),
        ("amqp://one?cacertfile=ca.pem", "cacertfile needs amqps://"),
        ("amqps://one?cacertfile=missing.pem", "cannot read PEM certificates from missing.pem"),
        ("amqps://one?certfile=missing.pem", "cannot read missing.pem"),
        ("amqps://one?keyfile=key.pem", "keyfile needs certfile"),
        ("amqps://one?verify=verify_none", "Unknown URL parameter: 'verify'"),
    ],
)
def test_a_mistake_is_named(text, cause):
    with pytest.raises(CommandError, match=cause) as raised:
        parse_nodes(text)
    assert "secret" not in str(raised.value)
