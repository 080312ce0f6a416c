import socket
import threading

import pytest

from radixq_shared.tracing import open_tracer
from tests.support.traces import receiving


@pytest.mark.parametrize(
    ("variables", "is_on"),
    [
        ({}, False),
        ({"OTEL_SERVICE_NAME": "llm", "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT": "{}"}, False),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "{}", "OTEL_SDK_DISABLED": "TRUE"}, False),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "{}", "OTEL_TRACES_EXPORTER": "none"}, False),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "{}"}, True),
        ({"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "{}/v1/traces"}, True),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "{}", "OTEL_TRACES_EXPORTER": "jaeger, otlp"}, True),
    ],
)
async def test_the_standard_variables_turn_traces_on(monkeypatch, caplog, variables, is_on):
    monkeypatch.setenv("OTEL_BSP_EXPORT_TIMEOUT", "60000")
    with receiving() as collector:
        for name, value in variables.items():
            monkeypatch.setenv(name, value.format(collector.url))
        async with open_tracer("gateway") as tracer:
            assert (tracer is not None) == is_on
            if tracer:
                tracer.start_span("a").end()
        assert [span.name for span in collector.spans] == ["a"] * is_on
    assert ("No traces go to 'jaeger'" in caplog.text) == ("jaeger" in str(variables))


async def test_a_silent_collector_does_not_hold_up_a_stop(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as collector:
        url = f"http://127.0.0.1:{collector.getsockname()[1]}"
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", url)
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "600")
        monkeypatch.setenv("OTEL_BSP_EXPORT_TIMEOUT", "1")
        async with open_tracer("gateway") as tracer:
            tracer.start_span("a").end()
        [sending] = (each for each in threading.enumerate() if each.name == "last-spans")
        assert sending.daemon
        collector.settimeout(60)
        with collector.accept()[0] as connection:
            assert connection.recv(4096).startswith(b"POST /v1/traces")
            connection.sendall(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n")
            sending.join()
