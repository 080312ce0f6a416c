"""The probes of a worker or of `radixq tasks`. A gateway has them as routes."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from wsgiref.types import StartResponse, WSGIEnvironment

LOOP_SECONDS = 5  # an event loop that answers no sooner counts as stuck

Checks = Callable[[], Awaitable[dict[str, bool]]]


class Probes:
    """A WSGI application. It asks the role's event loop, so that a stuck one fails each probe."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._readiness: Checks | None = None

    def mark_started(self, readiness: Checks) -> None:
        self._readiness = readiness

    def __call__(self, request: WSGIEnvironment, start_response: StartResponse) -> list[bytes]:
        answer = asyncio.run_coroutine_threadsafe(self._answer(request["PATH_INFO"]), self._loop)
        try:
            status, body = answer.result(LOOP_SECONDS)
        except TimeoutError:
            status, body = HTTPStatus.SERVICE_UNAVAILABLE, {"status": "stuck"}
        start_response(f"{status} {status.phrase}", [("Content-Type", "application/json")])
        return [json.dumps(body).encode()]

    async def _answer(self, path: str) -> tuple[HTTPStatus, dict[str, object]]:
        match path, self._readiness:
            case "/startupz" | "/readyz" | "/ready", None:
                return HTTPStatus.SERVICE_UNAVAILABLE, {"status": "starting"}
            case "/startupz" | "/livez" | "/health", _:
                return HTTPStatus.OK, {"status": "ok"}
            case "/readyz" | "/ready", readiness if readiness:
                checks = await readiness()
                is_ready = all(checks.values())
                status = HTTPStatus.OK if is_ready else HTTPStatus.SERVICE_UNAVAILABLE
                return status, {"ready": is_ready, **checks}
        return HTTPStatus.NOT_FOUND, {"error": "Try /metrics, /startupz, /livez or /readyz."}
