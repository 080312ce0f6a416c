"""The RabbitMQ nodes that `--broker` names, and how to connect to each."""

import re
import ssl
from urllib.parse import SplitResult, parse_qsl, quote, urlencode, urlsplit

from pika import SSLOptions, URLParameters

from radixq_shared.errors import CommandError

# A frozen consumer loses its messages after three heartbeats. A node that has not completed its
# handshake within the stack timeout is passed over.
_DEFAULT_OPTIONS = {"heartbeat": "5", "stack_timeout": "5"}
# RabbitMQ's own names for these options of a URL.
_TLS_OPTIONS = ("cacertfile", "certfile", "keyfile", "server_name_indication")
# A password may hold a comma, so only the next scheme shows that a URL has ended.
_BETWEEN_URLS = re.compile(r"[\s,;]+(?=amqps?://)", re.IGNORECASE)
_BETWEEN_HOSTS = re.compile(r"[\s,;]+")
_HOST = re.compile(r"(\[.+\]|[^:]*)(:\d*)?")


def parse_nodes(text: str) -> list[URLParameters]:
    """From one URL or several, each of which has one host or several."""
    try:
        urls = _BETWEEN_URLS.split(text.strip(" \t\r\n,;"))
        nodes = [node for url in urls for node in _nodes_of(url)]
    except (ValueError, TypeError, SyntaxError, OSError) as error:
        raise CommandError(f"--broker is not a valid URL: {error}.") from error
    if len({(node.virtual_host, node.ssl_options is None) for node in nodes}) > 1:
        raise CommandError("The URLs in --broker must have the same scheme and virtual host.")
    return nodes


def address(node: URLParameters) -> str:
    return f"[{node.host}]:{node.port}" if ":" in node.host else f"{node.host}:{node.port}"


def _nodes_of(url: str) -> list[URLParameters]:
    scheme, login, hosts, tail = _split(url)
    options = _DEFAULT_OPTIONS | dict(parse_qsl(tail.query))
    tls = {name: options.pop(name) for name in _TLS_OPTIONS if name in options}
    if tls and scheme != "amqps":
        raise ValueError(f"{next(iter(tls))} needs amqps://")
    query = urlencode(options)
    nodes = [URLParameters(f"{scheme}://{login}{host}{tail.path}?{query}") for host in hosts]
    if tls:
        ssl_options = SSLOptions(_context(tls), tls.get("server_name_indication"))
        for node in nodes:
            node.ssl_options = ssl_options
    return nodes


def _split(url: str) -> tuple[str, str, list[str], SplitResult]:
    """The scheme, the login with its @, the hosts, and what follows them.

    Errors and logs quote hosts, paths and options, so no part of a password may pass for one.
    """
    scheme, _, rest = url.partition("://")
    if (scheme := scheme.lower()) not in ("amqp", "amqps"):
        raise ValueError("it must begin with amqp:// or amqps://")
    if "://" in rest:
        raise ValueError("begin each URL with amqp:// or amqps://, and put commas between them")
    authority = re.split("[/?#]", rest)[0]
    if "@" in (tail := rest.removeprefix(authority)):
        raise ValueError(
            "in a password write / as %2F, ? as %3F and # as %23. After the hosts, write @ as %40"
        )
    user, at, listed = authority.rpartition("@")
    hosts = _BETWEEN_HOSTS.split(listed.strip(" ,;"))
    if not all(map(_HOST.fullmatch, hosts)):
        raise ValueError("each host must be NAME or NAME:PORT")
    parts = urlsplit(f"//{tail}")
    if re.search("[,;]", parts.path):
        raise ValueError("give the virtual host once, after the last host")
    return scheme, quote(user, safe=":%") + at, hosts, parts


def _context(options: dict[str, str]) -> ssl.SSLContext:
    """It verifies the node's certificate and host name."""
    authority, certificate = options.get("cacertfile"), options.get("certfile")
    try:
        context = ssl.create_default_context(cafile=authority)
    except OSError as error:
        raise ValueError(f"cannot read PEM certificates from {authority} ({error})") from error
    if certificate:
        try:
            context.load_cert_chain(certificate, options.get("keyfile"), password="")
        except OSError as error:
            problem = f"cannot read {certificate} and its unencrypted key as PEM ({error})"
            raise ValueError(problem) from error
    elif "keyfile" in options:
        raise ValueError("keyfile needs certfile")
    return context
