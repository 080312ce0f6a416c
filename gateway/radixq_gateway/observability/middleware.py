"""Counting, timing and logging each HTTP request."""

import logging
import time
from http import HTTPMethod

from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from radixq_gateway.observability.metrics import GatewayMetrics
from radixq_shared.ids import is_id
from radixq_shared.logs import about

log = logging.getLogger(__name__)

CLIENT_LEFT = 499  # as nginx reports a request that got no answer


def note(request: Request, **fields: str) -> None:
    """Add to the request's line in the log. An error's `code` is also counted."""
    request.scope["notes"].update(fields)


class Observation:
    """Of what a client typed, only a known method or model, ids and fields' names are recorded."""

    def __init__(self, app: ASGIApp, metrics: GatewayMetrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["notes"], start, crash = {}, time.monotonic(), None
        self._metrics.open_requests.inc()
        try:
            await self._app(scope, receive, send)
        except Exception as error:  # the client has had its 500, and the server would log no ids
            crash = error
        finally:
            self._metrics.open_requests.dec()
            self._record(scope, time.monotonic() - start, crash)

    def _record(self, scope: Scope, seconds: float, crash: Exception | None) -> None:
        notes, status = scope["notes"], scope.get("status", CLIENT_LEFT)
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
        route = getattr(scope.get("route"), "path", "unrouted")
        self._metrics.count_request(method, route, status, seconds, notes.get("code"))
        if notes and (caller := scope.get("user")) and caller.key_name:
            notes |= {"key_name": caller.key_name} | ({"team": caller.team} if caller.team else {})
        if _is_refusal(scope.get("error_status")):
            labels = (notes.get(name, "") for name in ("team", "model", "code"))
            self._metrics.refusals.labels(*labels).inc()
        # Probes, scrapes and polls would drown the rest.
        level = logging.ERROR if crash else logging.INFO if notes else logging.DEBUG
        if log.isEnabledFor(level):
            fields = about(
                **_ids_in_path(scope) | notes,
                request_id=scope["request_id"],
                ms=round(1000 * seconds),
            )
            log.log(level, "%s %s %d", method, route, status, extra=fields, exc_info=crash)


def _is_refusal(error_status: int | None) -> bool:
    """Any other error is a failure of ours."""
    return error_status is not None and (error_status < 500 or error_status == 503)


def _ids_in_path(scope: Scope) -> dict[str, str]:
    if not (params := scope.get("path_params")):
        return {}
    fields = dict.fromkeys(("job_id", *scope["dialect"].job_id_params), "job_id")
    fields["batch_id"] = "batch_id"
    return {fields[name]: id for name, id in params.items() if name in fields and is_id(id)}
