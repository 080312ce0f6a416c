"""What applies to every request."""

import re
import secrets

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from radixq_gateway.auth import permissions
from radixq_gateway.auth.keyring import Keyring, Role
from radixq_gateway.auth.permissions import Access
from radixq_gateway.dialect import Dialect
from radixq_gateway.http import errors
from radixq_gateway.http.route_table import RouteTable
from radixq_shared.errors import RequestError
from radixq_shared.store import StoreUnavailable

_LOCAL_HOST = re.compile(r"(([\w-]+\.)*localhost\.?|[\d.]+|\[[\da-f:.]+\])(:\d+)?", re.IGNORECASE)


class CommonHeaders:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["request_id"] = f"req_{secrets.token_hex(16)}"
        scope["response_headers"] = {}  # for whatever the response turns out to be

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                scope["status"] = message["status"]
                message["headers"] = [
                    *message.get("headers", ()),
                    *scope["response_headers"].items(),
                    (b"x-request-id", scope["request_id"].encode()),
                    (b"x-content-type-options", b"nosniff"),  # users' text is never taken for HTML
                ]
            await send(message)

        await self._app(scope, receive, send_with_headers)


class Authentication:
    """Identifies the caller and checks the route's `Access`, so that no route can forget to.

    It also puts the request's dialect in the scope, since it is the first to need it.
    """

    def __init__(self, app: ASGIApp, routes: RouteTable, keyring: Keyring, any_host: bool) -> None:
        self._app = app
        self._routes = routes
        self._keyring = keyring
        self._any_host = any_host

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path, entry = scope["path"], self._routes.match(scope)
        dialect = scope["dialect"] = entry.dialect if entry else self._routes.nearest_dialect(path)
        access = entry.operation.access if entry else None
        is_public = access is Access.PUBLIC if entry else self._routes.has_public_path(scope)
        if not is_public:
            try:
                await self._authorize(scope, dialect, access)
            except (RequestError, StoreUnavailable) as error:
                await (await errors.handle(Request(scope), error))(scope, receive, send)
                return
        await self._app(scope, receive, send)

    async def _authorize(self, scope: Scope, dialect: Dialect, access: Access | None) -> None:
        headers = Headers(scope=scope)
        key = dialect.key_in(headers)
        if (caller := await self._keyring.identify(key)) is None:
            problem = "The API key is wrong or revoked." if key else "An API key is required."
            raise RequestError(
                f"{problem} Send `{dialect.key_headers[0].example}`.",
                code="invalid_api_key",
                status=401,
                headers={"www-authenticate": "Bearer"},
            )
        scope["user"] = caller
        if access:  # without a route, the router answers 404 or 405
            permissions.require(caller.role, access)
        if caller.role is Role.ANONYMOUS:
            self._refuse_other_sites(headers)

    def _refuse_other_sites(self, headers: Headers) -> None:
        """Any web page can make its visitor's browser call a local server that asks for no key."""
        origin, host = headers.get("origin"), headers.get("host", "localhost")
        is_elsewhere = headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if (origin is not None and origin.partition("://")[2] != host) or is_elsewhere:
            message = "Pages on other origins may not call a gateway that asks for no key."
            raise RequestError(message, code="cross_origin", status=403)
        # A page can also point its own name at this machine, and so be of the same origin.
        if not self._any_host and not _LOCAL_HOST.fullmatch(host):
            message = (
                "A gateway that asks for no key answers only to localhost and to addresses. "
                "Create a key, or add --allow-open-access."
            )
            raise RequestError(message, code="cross_origin", status=403)
