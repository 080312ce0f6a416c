"""Who may call a route. Each route declares its `Access`, and the default is admins only."""

from enum import Enum, auto

from radixq_gateway.auth.keyring import Role
from radixq_shared.errors import RequestError


class Access(Enum):
    PUBLIC = auto()  # no key is asked for
    # Also an open gateway's anonymous callers. Ids cannot be guessed, so through a route that
    # takes an id they reach only what they have been given.
    CLIENT = auto()
    # Lists and webhooks give out all of a tenant's ids, and anonymous callers share one tenant.
    KEY_HOLDER = auto()
    # Metrics hold no content and no id. They do show the load, which tenants should not see.
    METRICS = auto()
    ADMIN = auto()


_ALLOWED = {
    Role.ANONYMOUS: {Access.CLIENT, Access.METRICS},
    Role.USER: {Access.CLIENT, Access.KEY_HOLDER},
    Role.METRICS: {Access.METRICS},
    Role.ADMIN: {*Access},
}


def require(role: Role, access: Access) -> None:
    if access in _ALLOWED[role]:
        return
    if role is Role.ANONYMOUS:
        raise RequestError(
            "This needs the admin token. Run `radixq token` with the server's --data-dir or "
            "--database, and send what it prints as the API key.",
            code="admin_token_required",
            status=401,
            headers={"www-authenticate": "Bearer"},
        )
    if role is Role.METRICS:
        message = "This key may only read /metrics and /wanted-workers."
        raise RequestError(message, code="metrics_only", status=403)
    wanted = "an admin key" + (", or one made with --metrics" if access is Access.METRICS else "")
    raise RequestError(f"This needs {wanted}.", code="admin_required", status=403)
