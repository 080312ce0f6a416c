"""OpenTelemetry's SDK, set up from its standard variables. Without them it is not even imported."""

import asyncio
import logging
import os
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import entry_points
from typing import TYPE_CHECKING

from radixq_shared import __version__

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.trace import Tracer

log = logging.getLogger(__name__)

# The names under which the exporters for OTLP's protocols register.
_OTLP_EXPORTERS = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}
# How long a stop waits for a collector that is down. The SDK would wait for 30 s.
_LAST_EXPORT_MS = 3000


@asynccontextmanager
async def open_tracer(role: str) -> AsyncIterator["Tracer | None"]:
    """None unless traces are configured. The last spans are sent when the block ends."""
    if not (exporters := _exporter_names()):
        yield None
        return
    provider = await asyncio.to_thread(_provider, role, exporters)
    try:
        yield provider.get_tracer("radixq", __version__)
    finally:
        sending = threading.Thread(target=provider.shutdown, name="last-spans", daemon=True)
        sending.start()
        given = _variable("OTEL_BSP_EXPORT_TIMEOUT")  # the SDK checks it, but does not use it
        milliseconds = int(given) if given.isdecimal() else _LAST_EXPORT_MS
        await asyncio.to_thread(sending.join, milliseconds / 1000)


def _exporter_names() -> list[str]:
    names = _variable("OTEL_TRACES_EXPORTER") or ("otlp" if _otlp_variable("ENDPOINT") else "none")
    if names == "none" or _variable("OTEL_SDK_DISABLED") == "true":
        return []
    protocol = _otlp_variable("PROTOCOL") or "http/protobuf"
    otlp = _OTLP_EXPORTERS.get(protocol, protocol)
    return [otlp if name == "otlp" else name for name in map(str.strip, names.split(","))]


def _provider(role: str, exporters: list[str]) -> "TracerProvider":
    """Not the global one, with which FastAPI would record what clients search for."""
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    defaults = Resource({"service.name": f"radixq-{role}", "service.version": __version__})
    resource = Resource.create(defaults.merge(OTELResourceDetector().detect()).attributes)
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    installed = entry_points(group="opentelemetry_traces_exporter")
    for name in exporters:
        if name in installed.names:
            provider.add_span_processor(BatchSpanProcessor(installed[name].load()()))
        else:  # a cluster may set the variables for all its pods, so this must not stop the server
            log.warning(
                "No traces go to %r, as that exporter is not installed. Set OTEL_TRACES_EXPORTER="
                "otlp and OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf, or install it.",
                name,
            )
    return provider


def _otlp_variable(name: str) -> str:
    return _variable(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or _variable(f"OTEL_EXPORTER_OTLP_{name}")


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip().lower()
