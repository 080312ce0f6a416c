"""Listening, and serving a gateway until it is told to stop."""

import asyncio
import errno
import logging
import socket
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from ipaddress import ip_address

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send

from radixq_gateway.app import create_app
from radixq_gateway.auth.keyring import read_callers
from radixq_gateway.gateway import Gateway
from radixq_gateway.http.tls import tls_context
from radixq_shared.broker import Broker
from radixq_shared.errors import CommandError
from radixq_shared.presence import present
from radixq_shared.settings import GatewaySettings, RequestLimits
from radixq_shared.store import Store
from radixq_shared.store.processes import ProcessRole
from radixq_shared.store.tenants import keys
from radixq_shared.supervision import essential_task
from radixq_shared.tracing import open_tracer
from radixq_shared.web_addresses import ANY_ORIGIN

log = logging.getLogger(__name__)

BACKLOG = 4096
# How long the requests that a drain interrupts get to send their errors.
FAREWELL_SECONDS = 5
# A client that takes nothing of its answer for this long loses its connection.
STALL_SECONDS = 120
# How long TLS connections get to close, once a stopping gateway has answered every request.
TLS_CLOSE_SECONDS = 2


def listen(settings: GatewaySettings, reuse_port: bool = False) -> socket.socket:
    """Take the port. This comes first, so that neither a busy one nor a bad certificate is found
    after a model has loaded."""
    tls_context(settings)
    host, port = settings.host, settings.port
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(
            address, family=family, backlog=BACKLOG, reuse_port=reuse_port
        )
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise CommandError(f"Port {port} is in use. Choose another with --port.") from error
        raise CommandError(f"Cannot listen on {host}:{port}: {error}") from error
    if sys.platform == "linux":  # connections inherit it
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 1000 * STALL_SECONDS)
    return listener


@contextmanager
def listen_for_each_process(settings: GatewaySettings) -> Iterator[list[socket.socket]]:
    """Linux spreads a port's connections evenly over its sockets. If the processes shared one
    socket, whichever woke first would take a whole burst."""
    count = settings.api_server_count
    if count > 1 and sys.platform != "linux":
        raise CommandError("--api-server-count above 1 needs Linux.")
    # This socket shares with nobody, so it finds a port in use even if its owner would share it.
    with listen(settings) as alone:
        if count == 1:
            yield [alone]
            return
        settings = settings.model_copy(update={"port": alone.getsockname()[1]})
    with ExitStack() as stack:
        yield [stack.enter_context(listen(settings, reuse_port=True)) for _ in range(count)]


async def require_protection(
    listener: socket.socket, settings: GatewaySettings, store: Store
) -> None:
    if key := settings.api_key:
        callers, barred = await store.read(read_callers)
        if keys.is_generated(key) and keys.digest(key) not in {*callers, *barred}:
            raise CommandError(
                "--api-key (or RADIXQ_API_KEY) is a key that radixq made, and is revoked or from "
                "another database. Leave it out, or choose a key of your own."
            )
    elif not await store.read(keys.read_all):
        if settings.require_key:
            log.warning("No key exists yet. Run `radixq keys create NAME`")
        elif not _may_be_open(listener, settings):
            raise CommandError(
                f"Anyone who can reach {settings.host} could use this gateway, because no key "
                "exists. Run `radixq keys create NAME`, add --api-key, or add --allow-open-access "
                "if the network protects it."
            )
        elif ANY_ORIGIN in settings.allowed_origins:
            log.warning("Every web site can use this gateway: all origins are allowed, with no key")


def _may_be_open(listener: socket.socket, settings: GatewaySettings) -> bool:
    if settings.require_key:
        return False
    return settings.allow_open_access or ip_address(listener.getsockname()[0]).is_loopback


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # the command owns them, since it may have a worker to stop too

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        stopping = asyncio.create_task(super().shutdown(sockets))
        # Closing a TLS connection waits for the client's reply, and an idle client reads nothing.
        while self.config.is_ssl and not stopping.done():
            was_idle = not self.server_state.tasks
            await asyncio.wait([stopping], timeout=TLS_CLOSE_SECONDS)
            if was_idle and not self.server_state.tasks:
                for connection in list(self.server_state.connections):
                    connection.transport.abort()
        await stopping


def _quiet_if_cancelled(app: ASGIApp) -> ASGIApp:
    """uvicorn cancels requests that outlast even the farewell, as they do if the database is down.
    It answers them with a 500, and would log a traceback for each."""

    async def quiet(scope: Scope, receive: Receive, send: Send) -> None:
        with suppress(asyncio.CancelledError):
            await app(scope, receive, send)

    return quiet


def _is_not_about_a_cut(record: logging.LogRecord) -> bool:
    """A response is left incomplete to close its connection, and its request's line says why."""
    return record.msg != "ASGI callable returned without completing response."


@asynccontextmanager
async def running_gateway(
    listener: socket.socket,
    settings: GatewaySettings,
    limits: RequestLimits,
    store: Store,
    broker: Broker,
) -> AsyncIterator[Gateway]:
    may_be_open, tls = _may_be_open(listener, settings), tls_context(settings)
    logging.getLogger("uvicorn.error").addFilter(_is_not_about_a_cut)
    await store.check_disk()
    async with (
        open_tracer("gateway") as tracer,
        Gateway.open(settings, limits, store, broker, may_be_open) as gateway,
        present(store, ProcessRole.GATEWAY),
    ):
        config = uvicorn.Config(
            _quiet_if_cancelled(create_app(gateway, tracer=tracer)),
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,  # it has paths and no ids; see `Observation`
            backlog=BACKLOG,
            ssl_context_factory=(lambda *_: tls) if tls else None,
            timeout_keep_alive=75,  # longer than clients keep a connection, so they close first
            timeout_graceful_shutdown=settings.drain_timeout + FAREWELL_SECONDS,  # type: ignore[arg-type]
        )
        server = _Server(config)
        serving = essential_task(server.serve([listener]), "HTTP server")
        try:
            yield gateway
        finally:
            server.should_exit = True
            gateway.drain.start.expire()
            await asyncio.wait([serving], timeout=settings.drain_timeout)
            gateway.drain.end.expire()
            await serving
