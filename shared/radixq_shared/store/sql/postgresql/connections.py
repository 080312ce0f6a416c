"""psycopg's connection and cursor, with what a failover and a pooler need."""

import time
from collections.abc import Callable, Generator
from typing import Any, Self, TypeVar

import psycopg

T = TypeVar("T")

SILENCE_SECONDS = 5.0


class WatchedConnection(psycopg.Connection[Any]):
    """It gives up on a server that hangs.

    TCP's timeouts do not notice one, because its kernel or a proxy still answers. Nor would a
    fixed limit do, because a migration may take hours. So after each silence, `is_worth_waiting`
    decides.
    """

    is_worth_waiting: Callable[[], bool] = staticmethod(lambda: False)

    def wait(self, gen: Generator[Any, Any, T], *args: Any, **kwargs: Any) -> T:
        return super().wait(self._watched(gen), *args, **kwargs)

    def _watched(self, exchange: Generator[Any, Any, T]) -> Generator[Any, Any, T]:
        """psycopg resumes this whenever the socket is ready, and ten times a second if not."""
        is_ready, heard_at = None, time.monotonic()
        while True:
            try:
                awaited = exchange.send(is_ready)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            if is_ready := (yield awaited):
                heard_at = time.monotonic()
            elif time.monotonic() - heard_at > SILENCE_SECONDS:
                if not self.is_worth_waiting():
                    self.close()
                    raise psycopg.OperationalError("the server has stopped answering")
                heard_at = time.monotonic()


class OneStatementCursor(psycopg.Cursor[Any]):
    """In a pipeline, the server refuses a text with several statements. It would if the text were
    prepared too, but behind a pooler that would leave the statement to other clients."""

    def execute(self, *args: Any, **kwargs: Any) -> Self:
        with self.connection.pipeline():
            return super().execute(*args, **kwargs)
