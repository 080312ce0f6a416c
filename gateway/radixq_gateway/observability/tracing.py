"""The gateway's span of a request, under which workers put the spans of its job."""

from http import HTTPMethod

from msgspec import structs
from opentelemetry import propagate
from opentelemetry.trace import (
    Span,
    SpanKind,
    StatusCode,
    Tracer,
    get_current_span,
    set_span_in_context,
)
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from radixq_gateway.observability.middleware import CLIENT_LEFT
from radixq_shared.jobs import JobRequest

# The fields of the request's line in the log that its span has too.
_ATTRIBUTES = {
    "model": "gen_ai.request.model",
    "job_id": "gen_ai.response.id",
    "batch_id": "radixq.batch_id",
    "team": "radixq.team",
    "code": "error.type",
}


def traced(job: JobRequest, request: Request) -> JobRequest:
    """The job with its request's trace context, if that request is sampled."""
    span: Span | None = request.scope.get("span")
    if span is None or not span.is_recording():
        return job
    headers: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(headers, set_span_in_context(span))
    return structs.replace(job, trace_context=headers)


class Tracing:
    """Like the log, a span has the route and not the URL, which may hold what a client typed."""

    def __init__(self, app: ASGIApp, tracer: Tracer) -> None:
        self._app = app
        self._tracer = tracer

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        caller = propagate.extract(Request(scope).headers)
        span = scope["span"] = self._tracer.start_span("HTTP", caller, SpanKind.SERVER)
        try:
            await self._app(scope, receive, send)
        finally:
            # Probes, scrapes and polls would drown the rest. A span that never ends is not sent.
            if scope["notes"] or get_current_span(caller).get_span_context().is_valid:
                _describe(span, scope)
                span.end()


def _describe(span: Span, scope: Scope) -> None:
    notes, status = scope["notes"], scope.get("status", CLIENT_LEFT)
    method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "_OTHER"
    if route := getattr(scope.get("route"), "path", None):
        span.update_name(f"{method} {route}")
        span.set_attribute("http.route", route)
    span.set_attributes(
        {
            "http.request.method": method,
            "http.response.status_code": status,
            "url.scheme": scope["scheme"],
            "radixq.request_id": scope["request_id"],
            **{attribute: notes[name] for name, attribute in _ATTRIBUTES.items() if name in notes},
        }
    )
    if scope.get("error_status", status) >= 500:
        span.set_status(StatusCode.ERROR)
