"""What gateways' and workers' Prometheus metrics have in common."""

from prometheus_client import CollectorRegistry, ProcessCollector

# From one token of a small model to a long answer. A batch's lines may also wait for hours.
SECONDS = (
    *(0.001, 0.0025, 0.005, 0.0075, 0.01, 0.015, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75),
    *(1, 2.5, 5, 7.5, 10, 20, 40, 80, 160, 640, 2560),
)


def process_registry() -> CollectorRegistry:
    """For whatever a process serves at /metrics. It begins with its memory, CPU time and files."""
    registry = CollectorRegistry()
    ProcessCollector(namespace="radixq", registry=registry)
    return registry
