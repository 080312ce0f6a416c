"""Reads that turn out to be slow. A `Store` starts them again on threads that tenants share."""

from collections.abc import Callable
from typing import TypeVar

from sqlalchemy import Connection

T = TypeVar("T")
_MUST_BE_QUICK = "radixq_must_be_quick"


class SlowRead(Exception):
    def __init__(self, tenant: str) -> None:
        self.tenant = tenant


def announce(connection: Connection, tenant: str) -> None:
    """An operation calls this before its slow part."""
    if connection.get_execution_options().get(_MUST_BE_QUICK):
        raise SlowRead(tenant)


def only_if_quick(operation: Callable[[Connection], T], connection: Connection) -> T:
    """Raises `SlowRead` if the operation announces a slow part."""
    return operation(connection.execution_options(**{_MUST_BE_QUICK: True}))
