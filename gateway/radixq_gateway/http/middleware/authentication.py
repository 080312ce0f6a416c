"""Who may go on to a route."""

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from radixq_gateway.auth import permissions
from radixq_gateway.auth.keyring import Caller, Keyring, Role
from radixq_gateway.auth.origins import OriginGuard
from radixq_gateway.auth.permissions import Access
from radixq_gateway.dialect import Dialect
from radixq_gateway.http import errors
from radixq_gateway.http.route_table import RouteTable
from radixq_gateway.http.wrong_paths import diagnose
from radixq_gateway.observability.middleware import note
from radixq_shared.errors import RequestError
from radixq_shared.store import StoreUnavailable


class Authentication:
    """Identifies the caller and checks the route's `Access`, so that no route can forget to.

    It also puts the request's dialect in the scope, since it is the first to need it.
    """

    def __init__(
        self, app: ASGIApp, routes: RouteTable, keyring: Keyring, origins: OriginGuard
    ) -> None:
        self._app = app
        self._routes = routes
        self._keyring = keyring
        self._origins = origins

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        entry = self._routes.match(scope)
        try:
            if entry:
                _answer_in(entry.dialect, scope)
                if entry.operation.access is not Access.PUBLIC:
                    await self._authorize(scope, entry.dialect, entry.operation.access)
            else:
                await self._without_route(scope)
        except (RequestError, StoreUnavailable) as error:
            await (await errors.handle(Request(scope), error))(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    async def _without_route(self, scope: Scope) -> None:
        """If this has nothing to say, the router answers 404 or 405."""
        mistake = diagnose(self._routes, scope)
        # The route that was meant tells which header has the key, and which errors suit.
        dialect = mistake.meant.dialect if mistake else self._routes.nearest_dialect(scope["path"])
        _answer_in(dialect, scope)
        self._origins.refuse_preflight(scope["method"], Headers(scope=scope))
        if not self._routes.has_public_path(scope):
            await self._authorize(scope, dialect, None)
        if mistake:
            raise mistake.error

    async def _authorize(self, scope: Scope, dialect: Dialect, access: Access | None) -> None:
        headers = Headers(scope=scope)
        keys = dialect.keys_in(headers)
        if (caller := await self._identify(keys)) is None:
            raise self._refusal(scope, keys, dialect)
        scope["user"] = caller
        if access:
            permissions.require(caller.role, access)
        if caller.role is Role.ANONYMOUS:
            self._origins.check_anonymous(headers, access)

    async def _identify(self, keys: list[str]) -> Caller | None:
        """A client may fill one header with a placeholder, or with a key for another service."""
        for key in keys or [""]:
            caller = await self._keyring.identify(key)
            if caller and caller.role is not Role.ANONYMOUS:
                break
        return caller

    def _refusal(self, scope: Scope, keys: list[str], dialect: Dialect) -> RequestError:
        problem = "The API key is wrong or revoked." if keys else "An API key is required."
        message, code = f"{problem} Send `{dialect.key_headers[0].example}`.", "invalid_api_key"
        if key := next(filter(None, map(self._keyring.barred, keys)), None):
            message, code = f"The API key {key.name!r} is {key.status}.", f"key_{key.status}"
            note(Request(scope), team=key.team.name, key_name=key.name)
        return RequestError(message, code=code, status=401, headers={"www-authenticate": "Bearer"})


def _answer_in(dialect: Dialect, scope: Scope) -> None:
    scope["dialect"] = dialect
    if name := dialect.request_id_header:
        scope["request_id_headers"].add(name.encode())
