"""The URL at which a listening socket can be reached."""

import socket
from ipaddress import ip_address

from radixq_shared.settings import GatewaySettings


def gateway_url(listener: socket.socket, settings: GatewaySettings) -> str:
    return url_of(listener, "https" if settings.ssl_certfile else "http") + settings.root_path


def url_of(listener: socket.socket, scheme: str = "http") -> str:
    host, port = listener.getsockname()[:2]
    if ip_address(host).is_unspecified:
        host = "localhost"
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"
