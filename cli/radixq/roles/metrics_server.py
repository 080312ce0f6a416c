"""The port on which a worker or `radixq tasks` is scraped and probed."""

import logging
import socket
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from wsgiref.simple_server import WSGIRequestHandler
from wsgiref.types import StartResponse, WSGIEnvironment

from prometheus_client import CollectorRegistry, make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer

from radixq.roles.addresses import url_of
from radixq.roles.probes import Probes
from radixq_shared.errors import CommandError
from radixq_shared.metrics import process_registry
from radixq_shared.settings import MetricsSettings

log = logging.getLogger(__name__)


class _Server(ThreadingWSGIServer):
    def __init__(self, host: str, port: int) -> None:
        self.address_family = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0][0]
        super().__init__((host, port), _QuietHandler)


class _QuietHandler(WSGIRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        pass


@contextmanager
def serving_metrics(settings: MetricsSettings, probes: Probes) -> Iterator[CollectorRegistry]:
    """Serve whatever is added to the registry, if a port was asked for."""
    registry, host, port = process_registry(), settings.metrics_host, settings.metrics_port
    if port is None:
        yield registry
        return
    metrics = make_wsgi_app(registry)

    def route(request: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        app = metrics if request["PATH_INFO"].rstrip("/") == "/metrics" else probes
        return app(request, start_response)

    try:
        server = _Server(host, port)
    except (OSError, UnicodeError) as error:
        raise CommandError(f"Cannot listen on {host}:{port} (--metrics-port): {error}") from error
    server.set_app(route)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    log.info("Metrics are at %s/metrics", url_of(server.socket))
    with server:
        try:
            yield registry
        finally:
            server.shutdown()
