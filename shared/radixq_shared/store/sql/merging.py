"""Writes of one kind that can share a statement, which costs far more than a row does."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, ParamSpec, TypeVar

from sqlalchemy import Connection

P = ParamSpec("P")
T = TypeVar("T")
Call = TypeVar("Call")


@dataclass(frozen=True, eq=False)
class Mergeable(Generic[P, T]):
    """It is called like any other operation. The store runs calls that wait together as one."""

    describe: Callable[P, Any]  # makes one value of a call's arguments
    run_all: Callable[[Connection, Sequence[Any]], Sequence[T]]  # with an answer for each value

    def __call__(self, connection: Connection, /, *args: P.args, **kwargs: P.kwargs) -> T:
        [answer] = self.run_all(connection, [self.describe(*args, **kwargs)])
        return answer


def mergeable(
    describe: Callable[P, Call],
) -> Callable[[Callable[[Connection, Sequence[Call]], Sequence[T]]], Mergeable[P, T]]:
    """Turn a function of many calls into an operation that takes the arguments of `describe`."""
    return lambda run_all: Mergeable(describe, run_all)
