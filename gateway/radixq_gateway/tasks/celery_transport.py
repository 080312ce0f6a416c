"""Connects Celery to the same nodes as every other role, with the same TLS context.

Given the URLs, kombu would read their options in its own way, and would not verify a host name.
"""

import socket
import ssl
from collections.abc import Sequence
from itertools import cycle
from typing import Any, cast

from amqp.exceptions import AMQPError, MessageNacked
from amqp.transport import SSLTransport, TCPTransport
from kombu import Connection
from kombu.transport import pyamqp
from pika import PlainCredentials, URLParameters

from radixq_shared.broker.amqp import REPLY_TIMEOUT
from radixq_shared.broker.nodes import address


def transport_to(nodes: Sequence[URLParameters]) -> type[pyamqp.Transport]:
    """Each connection begins one node further on, so a silent node does not delay them all."""
    orders = cycle([[*nodes[first:], *nodes[:first]] for first in range(len(nodes))])

    class Transport(pyamqp.Transport):
        # On RabbitMQ 3.10, a channel that has found a queue's leader down never looks again.
        recoverable_connection_errors = (*_Connection.recoverable_connection_errors, MessageNacked)

        def establish_connection(self) -> pyamqp.Connection:
            assert self.client
            problems = []
            for node in next(orders):
                connection = _Connection(node, self.client)
                try:
                    connection.connect()
                except (OSError, AMQPError) as error:
                    problems.append(f"{address(node)}: {error}")
                else:
                    return connection
            raise ConnectionError("; ".join(problems))

    return Transport


class _Connection(pyamqp.Connection):
    def __init__(self, node: URLParameters, client: Connection) -> None:
        self.client = client
        self._node = node
        credentials = cast(PlainCredentials, node.credentials)
        super().__init__(
            address(node),
            str(credentials.username),
            str(credentials.password),
            virtual_host=node.virtual_host,
            heartbeat=int(client.heartbeat or 0),
            connect_timeout=node.stack_timeout,
            confirm_publish=True,
        )

    def Transport(self, *_: Any, **options: Any) -> TCPTransport | SSLTransport:
        node = self._node
        options |= {"read_timeout": REPLY_TIMEOUT, "write_timeout": REPLY_TIMEOUT}
        if tls := node.ssl_options:
            wrapping = {"tls": tls.context, "name": tls.server_hostname or node.host}
            return _VerifiedTransport(address(node), node.stack_timeout, ssl=wrapping, **options)
        return TCPTransport(address(node), node.stack_timeout, **options)


class _VerifiedTransport(SSLTransport):
    def _wrap_socket(self, sock: socket.socket, tls: ssl.SSLContext, name: str) -> ssl.SSLSocket:
        return tls.wrap_socket(sock, server_hostname=name, do_handshake_on_connect=False)
