"""Calling a gateway from the command line."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import httpx2

from radixq_shared.errors import CommandError, first_line
from radixq_shared.terminal import printable

# How long a gateway that has answered before may be away, as it is during a restart.
PATIENCE_SECONDS = 120


class Unavailable(CommandError):
    """Trying again may help."""


class NotFound(CommandError):
    pass


class Conflict(CommandError):
    pass


class ApiClient:
    def __init__(self, url: str, api_key: str | None) -> None:
        headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        try:
            base = httpx2.URL(url.rstrip("/").removesuffix("/v1") + "/v1")
            self._http = httpx2.Client(base_url=base, headers=headers, timeout=300)
        except (httpx2.InvalidURL, ValueError):
            raise CommandError("--url or --api-key is not valid.") from None

    def call(self, method: str, path: str, **options: Any) -> Any:
        with self._request(method, path, **options) as response:
            response.read()
            try:
                return response.json()
            except ValueError:
                raise CommandError("--url is not a radixq gateway.") from None

    def get_patiently(self, path: str) -> Any:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                return self.call("GET", path)
            except Unavailable:
                if time.monotonic() > deadline:
                    raise
                time.sleep(1)

    def download(self, file_id: str, target: IO[bytes]) -> None:
        with self._request("GET", f"/files/{file_id}/content") as response:
            target.writelines(response.iter_bytes())

    def close(self) -> None:
        self._http.close()

    @contextmanager
    def _request(self, method: str, path: str, **options: Any) -> Iterator[httpx2.Response]:
        try:
            with self._http.stream(method, path, **options) as response:
                if not response.is_success:
                    raise _refusal(response)
                yield response
        except httpx2.HTTPError as error:
            where = self._http.base_url.netloc.decode() or "--url"
            raise Unavailable(f"Cannot reach a gateway at {where}: {first_line(error)}") from error


def _refusal(response: httpx2.Response) -> CommandError:
    response.read()
    try:
        message = printable(response.json()["error"]["message"])
    except (ValueError, LookupError, TypeError):
        message = f"The server answered {response.status_code}."
    if response.status_code == 404:
        return NotFound(message)
    if response.status_code == 409:
        return Conflict(message)
    return Unavailable(message) if response.status_code >= 500 else CommandError(message)
