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
    with receiving() as collector:
        for name, value in variables.items():
            monkeypatch.setenv(name, value.format(collector.url))
        async with open_tracer("gateway") as tracer:
            assert (tracer is not None) == is_on
            if tracer:
                tracer.start_span("a").end()
        assert [span.name for span in collector.spans] == ["a"] * is_on
    assert ("No traces go to 'jaeger'" in caplog.text) == ("jaeger" in str(variables))
