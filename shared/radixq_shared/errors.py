"""The errors that reach people: an API client's and an operator's."""

from typing import NoReturn

from radixq_shared.jobs import Failure


class RequestError(Exception):
    """A request cannot be answered. Its client gets this error, whichever process raised it.

    A worker's `param` names a field of the job, and the gateway puts the request's name for it.
    """

    def __init__(
        self,
        message: str,
        *,
        code: str,
        status: int = 400,
        param: str | None = None,
        headers: dict[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.headers = headers or {}
        self.failure = Failure(status=status, code=code, message=message, param=param)

    @classmethod
    def from_failure(cls, failure: Failure) -> "RequestError":
        return cls(failure.message, code=failure.code, status=failure.status, param=failure.param)


class CommandError(Exception):
    """A command cannot go on. The message is one line that says why, and what to do about it."""


def refuse(param: str, problem: str, code: str = "invalid_value") -> NoReturn:
    raise RequestError(f"`{param}` {problem}.", code=code, param=param)


def first_line(error: BaseException) -> str:
    """The gist of a library's error, short enough to quote in one of ours."""
    lines = str(error).strip().splitlines()
    return lines[0] if lines else type(error).__name__
