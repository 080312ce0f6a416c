"""What one gateway has done since it started."""

from prometheus_client import Counter, Gauge, Histogram

from radixq_shared.metrics import SECONDS, process_registry


class GatewayMetrics:
    def __init__(self) -> None:
        self.registry = registry = process_registry()
        self.open_requests = Gauge(
            "radixq_http_requests_open",
            "HTTP requests that are being answered.",
            registry=registry,
            multiprocess_mode="sum",
        )
        self._requests = Counter(
            "radixq_http_requests",
            "HTTP requests that have ended.",
            ["method", "route", "status"],
            registry=registry,
        )
        self._durations = Histogram(
            "radixq_http_request_duration_seconds",
            "From a request's headers to the end of its answer.",
            ["method", "route"],
            buckets=SECONDS,
            registry=registry,
        )
        self._errors = Counter(
            "radixq_http_errors", "Refusals and other error responses.", ["code"], registry=registry
        )
        self.refusals = Counter(
            "radixq_refusals",
            "Requests that were refused with a 4xx or a 503.",
            ["team", "model", "code"],
            registry=registry,
        )
        self.awaiting_worker = Gauge(
            "radixq_requests_awaiting_worker",
            "Requests that are no jobs yet, as their model has no worker.",
            ["model"],
            registry=registry,
            multiprocess_mode="sum",
        )
        self.accepted = Counter(
            "radixq_jobs_accepted",
            "Jobs that were made of HTTP requests.",
            ["model"],
            registry=registry,
        )
        self.expired = Counter(
            "radixq_jobs_expired", "Jobs that the sweep found overdue.", registry=registry
        )
        self.requeued = Counter(
            "radixq_jobs_requeued",
            "Jobs that the sweep queued again, as their worker or their message was lost.",
            registry=registry,
        )

    def count_request(
        self, method: str, route: str, status: int, seconds: float, error_code: str | None
    ) -> None:
        self._requests.labels(method, route, status).inc()
        self._durations.labels(method, route).observe(seconds)
        if error_code:
            self._errors.labels(error_code).inc()
