"""Reads that turn out to be slow. A `Store` starts them again on threads that tenants share."""

import weakref
from collections.abc import Callable
from typing import Protocol, TypeVar

from sqlalchemy import Connection

T = TypeVar("T")
MAX_COPIED_BYTES = 1 << 30  # for each tenant. Its last copy may pass this.
_MUST_BE_QUICK, _COPIES = "radixq_must_be_quick", "radixq_copies"


class SlowRead(Exception):
    def __init__(self, tenant: str) -> None:
        self.tenant = tenant


class Copy(Protocol):
    """A temporary file that a slow read made. It lasts as long as this object."""

    size: int


class Copies:
    """One tenant's. They stay while its clients read, however slowly, so they have a limit."""

    def __init__(self) -> None:
        self._alive: list[weakref.ref[Copy]] = []

    @property
    def is_full(self) -> bool:
        self._alive = [each for each in self._alive if each()]
        return sum(copy.size for each in self._alive if (copy := each())) >= MAX_COPIED_BYTES

    def add(self, copy: Copy) -> None:
        self._alive.append(weakref.ref(copy))


def announce(connection: Connection, tenant: str) -> None:
    """An operation calls this before its slow part."""
    if connection.get_execution_options().get(_MUST_BE_QUICK):
        raise SlowRead(tenant)


def count(connection: Connection, copy: Copy) -> None:
    if copies := connection.get_execution_options().get(_COPIES):
        copies.add(copy)


def only_if_quick(operation: Callable[[Connection], T], connection: Connection) -> T:
    """Raises `SlowRead` if the operation announces a slow part."""
    return operation(connection.execution_options(**{_MUST_BE_QUICK: True}))


def counting(copies: Copies, operation: Callable[[Connection], T], connection: Connection) -> T:
    return operation(connection.execution_options(**{_COPIES: copies}))
