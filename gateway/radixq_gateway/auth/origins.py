"""Which web pages may call a gateway."""

import re
from collections.abc import Collection, Mapping

from radixq_gateway.auth.permissions import Access
from radixq_shared.errors import RequestError
from radixq_shared.web_addresses import ANY_ORIGIN

_LOCAL_HOST = re.compile(r"(([\w-]+\.)*localhost\.?|[\d.]+|\[[\da-f:.]+\])(:\d+)?", re.IGNORECASE)


class OriginGuard:
    def __init__(self, allowed: Collection[str], any_host: bool) -> None:
        self._allowed = allowed
        self._any_host = any_host

    def refuse_preflight(self, method: str, headers: Mapping[str, str]) -> None:
        """An allowed origin's has been answered already. None has a key, so a 401 would mislead."""
        if method == "OPTIONS" and "access-control-request-method" in headers:
            raise _not_allowed(headers.get("origin"))

    def check_anonymous(self, headers: Mapping[str, str], access: Access | None) -> None:
        """Any web page can make its visitor's browser call a local server that asks for no key."""
        origin, host = headers.get("origin"), headers.get("host", "localhost")
        is_elsewhere = headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if (origin is not None and origin.partition("://")[2] != host) or is_elsewhere:
            if origin is None or not (origin in self._allowed or ANY_ORIGIN in self._allowed):
                raise _not_allowed(origin)
            if access is Access.METRICS:  # it was allowed as a client, not as an operator
                raise _refusal("A page on another origin needs the admin token for this.")
        # A page can also point its own name at this machine, and so be of the same origin.
        if not self._any_host and not _LOCAL_HOST.fullmatch(host):
            raise _refusal(
                "A gateway that asks for no key answers only to localhost and to addresses. "
                "Create a key, or add --api-key or --allow-open-access."
            )


def _not_allowed(origin: str | None) -> RequestError:
    shown = origin[:200] if origin and "://" in origin else "ORIGIN"
    return _refusal(
        "Pages on other origins may not call this gateway. "
        f"To allow one, start it with `--allowed-origins {shown}`."
    )


def _refusal(message: str) -> RequestError:
    return RequestError(message, code="cross_origin", status=403)
