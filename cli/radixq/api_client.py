"""Calling a gateway from the command line."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any, TypeVar

import httpx2

from radixq_shared.errors import CommandError, first_line
from radixq_shared.terminal import printable

# How long a gateway that has answered before may be away, as it is during a restart.
PATIENCE_SECONDS = 120
RETRY_SECONDS = 1.0

T = TypeVar("T")


class Unavailable(CommandError):
    """Trying again may help."""


class Refused(CommandError):
    def __init__(self, message: str, status: int, param: str | None) -> None:
        super().__init__(message)
        self.status = status
        self.param = param


class Gone(Refused):
    """The server never had what was asked for, or no longer has it."""


class StorageFull(CommandError):
    """The key has reached its limit on what it stores."""


class ApiClient:
    def __init__(self, url: str, api_key: str | None) -> None:
        headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        try:
            base = httpx2.URL(url.rstrip("/").removesuffix("/v1") + "/v1")
            self._http = httpx2.Client(base_url=base, headers=headers, timeout=300)
        except (httpx2.InvalidURL, ValueError):
            raise CommandError("--url or --api-key is not valid.") from None
        self._has_answered = False

    def call(self, method: str, path: str, **options: Any) -> Any:
        with self._request(method, path, **options) as response:
            response.read()
            try:
                return response.json()
            except ValueError:
                raise CommandError("--url is not a radixq gateway.") from None

    def call_patiently(self, method: str, path: str, **options: Any) -> Any:
        """For a call that does no harm if the gateway gets it twice."""
        return self._patiently(lambda: self.call(method, path, **options))

    def download(self, file_id: str, target: IO[bytes]) -> None:
        def attempt() -> None:
            target.seek(0)
            with self._request("GET", f"/files/{file_id}/content") as response:
                target.writelines(response.iter_bytes())

        self._patiently(attempt)

    def close(self) -> None:
        self._http.close()

    def _patiently(self, attempt: Callable[[], T]) -> T:
        deadline = None
        while True:
            try:
                return attempt()
            except Unavailable:
                deadline = deadline or time.monotonic() + PATIENCE_SECONDS
                if not self._has_answered or time.monotonic() > deadline:
                    raise
                time.sleep(RETRY_SECONDS)

    @contextmanager
    def _request(self, method: str, path: str, **options: Any) -> Iterator[httpx2.Response]:
        try:
            with self._http.stream(method, path, **options) as response:
                if not response.is_success:
                    raise _refusal(response)
                self._has_answered = True
                yield response
        except httpx2.HTTPError as error:
            where = self._http.base_url.netloc.decode() or "--url"
            raise Unavailable(f"Cannot reach a gateway at {where}: {first_line(error)}") from error


def _refusal(response: httpx2.Response) -> CommandError:
    response.read()
    status = response.status_code
    try:
        error = response.json()["error"]
        message, param = printable(error["message"]), error.get("param")
        if error.get("code") == "storage_limit_exceeded":
            return StorageFull(message)
    except (ValueError, LookupError, TypeError):
        message, param = f"The server answered {status}.", None
    if status >= 500 or status == 408:
        return Unavailable(message)
    return (Gone if status in (404, 409) else Refused)(message, status, param)
