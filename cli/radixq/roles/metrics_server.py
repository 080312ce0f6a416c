"""The port on which a separate worker is scraped."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, start_http_server

from radixq.roles.addresses import url_of
from radixq_shared.errors import CommandError
from radixq_shared.metrics import process_registry
from radixq_shared.settings import MetricsSettings

log = logging.getLogger(__name__)


@contextmanager
def serving_metrics(settings: MetricsSettings) -> Iterator[CollectorRegistry]:
    """Serve whatever is added to the registry, if a port was asked for."""
    registry, host, port = process_registry(), settings.metrics_host, settings.metrics_port
    if port is None:
        yield registry
        return
    try:
        server, _ = start_http_server(port, host, registry)
    except (OSError, UnicodeError) as error:
        raise CommandError(f"Cannot listen on {host}:{port} (--metrics-port): {error}") from error
    log.info("Metrics are at %s/metrics", url_of(server.socket))
    with server:
        try:
            yield registry
        finally:
            server.shutdown()
