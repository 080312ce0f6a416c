"""Verifying a server's certificate, which libpq does only when it is asked to."""

import os
import ssl
from collections.abc import Mapping
from ipaddress import ip_address
from typing import Any

_NAME_THE_AUTHORITY = (
    "its certificate is not from a trusted authority, or has expired. Add "
    "?sslrootcert=FILE to the URL, with the certificate of the authority that signed it."
)
# libpq's errors have no codes.
_ADVICE = {
    "certificate verify failed": _NAME_THE_AUTHORITY,
    "does not match host name": (
        "its certificate is for another host. Put a name from the certificate in the URL."
    ),
    "server does not support SSL": (
        "it does not offer TLS. Turn that on, or on a network that you trust, add "
        "?sslmode=disable to the URL."
    ),
}


def defaults(server: Mapping[str, Any]) -> dict[str, str]:
    """The options to add to those of one server. What the user has chosen stands."""

    def given(name: str) -> str:
        return str(server.get(name) or os.environ.get(f"PG{name.upper()}", ""))

    is_local = _is_local(given("host")) and _is_local(given("hostaddr"))
    mode = given("sslmode")
    if not mode and (given("sslrootcert") or not is_local):
        mode = "verify-full"
    if mode != "verify-full":
        return {}
    home = os.path.expanduser("~")  # noqa: PTH111 (pathlib fails for a user who has no home)
    if given("sslrootcert") or os.access(f"{home}/.postgresql/root.crt", os.F_OK):
        return {"sslmode": mode}
    # For "system", the OpenSSL in psycopg's wheel looks where most systems have nothing.
    return {"sslmode": mode, "sslrootcert": ssl.get_default_verify_paths().cafile or "system"}


def advice(error: Exception) -> str | None:
    """What to do, if the connection failed for want of verified TLS."""
    return next((advice for sign, advice in _ADVICE.items() if sign in str(error)), None)


def _is_local(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() in ("", "localhost") or host.startswith(("/", "@"))
