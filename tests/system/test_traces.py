"""Traces, as a collector receives them from real processes."""

import secrets

import pytest

from benchmarks.cluster import Cluster
from tests.support.deployments import ENVIRONMENT, Deployment, embedded
from tests.support.forks import Fork
from tests.support.servers import eventually
from tests.support.traces import receiving

MARKER = "private-marker"
CALLER = "00f067aa0ba902b7"


@pytest.fixture
def collector():
    with receiving() as receiver:
        yield receiver


def variables(collector):
    return {
        "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url,
        "OTEL_BSP_SCHEDULE_DELAY": "50",
        "OTEL_BSP_EXPORT_TIMEOUT": "60000",
    }


def launching(environment):
    return lambda command, env, **options: Fork(
        command, env=(env or ENVIRONMENT) | environment, **options
    )


def new_trace(flags="01"):
    trace = secrets.token_hex(16)
    return trace, {"traceparent": f"00-{trace}-{CALLER}-{flags}"}


def test_a_request_is_one_trace_without_its_content(tiny_model, tmp_path, collector):
    trace, headers = new_trace()
    unsampled, unsampled_headers = new_trace("00")
    refused, refused_headers = new_trace()
    body = {"model": "tiny", "messages": [{"role": "user", "content": MARKER}], "user": MARKER}
    body |= {"max_tokens": 6, "ignore_eos": True, "stop": MARKER, "metadata": {"a": MARKER}}
    with embedded(
        tiny_model("idefics3"), tmp_path, launch=launching(variables(collector))
    ) as server:

        def chat(headers, **changes):
            return server.http.post("/v1/chat/completions", json=body | changes, headers=headers)

        answer = chat(headers | {"baggage": f"a={MARKER}"}).json()
        malformed = {"baggage": MARKER, "tracestate": MARKER}
        chat(unsampled_headers | malformed).raise_for_status()
        garbled = chat({"traceparent": MARKER}).json()
        assert chat(refused_headers, model=MARKER).status_code == 404
        assert server.http.get(f"/v1/jobs/{MARKER}?q={MARKER}").is_error
        server.http.get("/ready").raise_for_status()

    spans = {span.name: span for span in collector.trace(trace)}  # stopping has sent them all
    gateway, queue, attempt, prefill, decode = (
        spans.pop(name)
        for name in ("POST /v1/chat/completions", "queue", "chat tiny", "prefill", "decode")
    )
    assert not spans
    assert (gateway.parent, queue.parent, attempt.parent) == (CALLER, gateway.id, gateway.id)
    assert prefill.parent == decode.parent == attempt.id
    assert (gateway.service, attempt.service) == ("radixq-gateway", "radixq-worker")
    assert queue.start <= queue.end == attempt.start == prefill.start
    assert prefill.start < prefill.end == decode.start < decode.end == attempt.end
    assert gateway.start < attempt.start < attempt.end < gateway.end
    assert {
        "gen_ai.operation.name": "chat",
        "gen_ai.response.model": "tiny",
        "gen_ai.response.id": answer["id"],
        "gen_ai.request.max_tokens": 6,
        "gen_ai.usage.input_tokens": answer["usage"]["prompt_tokens"],
        "gen_ai.usage.output_tokens": 6,
        "gen_ai.response.finish_reasons": ["length"],
    }.items() <= attempt.attributes.items()
    assert gateway.attributes["gen_ai.request.model"] == "tiny"

    assert not collector.trace(unsampled)
    [refusal] = collector.trace(refused)
    assert (refusal.attributes["error.type"], refusal.is_error) == ("model_not_found", False)
    roots = [span for span in collector.spans if not span.parent]
    assert [span.name for span in roots] == ["POST /v1/chat/completions", "GET /v1/jobs/{job_id}"]
    assert roots[0].attributes["gen_ai.response.id"] == garbled["id"]
    assert len(collector.trace(roots[0].trace)) == 5
    assert not any(MARKER.encode() in each for each in collector.bodies)
    assert MARKER not in server.gateway.log.read_text()


@pytest.mark.slow
def test_a_trace_has_every_attempt_of_a_job_that_lost_workers(
    rabbitmq, postgresql, tmp_path, collector
):
    launch = launching(variables(collector) | {"OTEL_SERVICE_NAME": "llm"})
    trace, headers = new_trace()
    with Cluster(rabbitmq.url, postgresql.new_database(), tmp_path, launch) as cluster:
        server = Deployment(cluster.gateway(), [], cluster.model, cluster.database)
        slow = "--step-ms", 1000, "--drain-timeout", 0
        killed = cluster.worker(*slow).wait_until_ready()
        body = {"model": cluster.model, "prompt": "Hi", "max_tokens": 300}
        headers["prefer"] = "respond-async"
        job_id = server.http.post("/v1/completions", json=body, headers=headers).json()["id"]

        eventually(lambda: "attempt=1" in killed.log.read_text(), 60)
        killed.process.kill()
        stopped = cluster.worker(*slow).wait_until_ready()
        eventually(lambda: "attempt=2" in stopped.log.read_text(), 60)
        stopped.stop()
        last = cluster.worker("--step-ms", 1).wait_until_ready()
        assert server.ended(job_id).status == "completed"
        for role in (last, server.gateway):  # the cluster would kill them with their spans unsent
            role.stop()

    spans = collector.trace(trace)
    attempts = [span for span in spans if span.name.startswith("text_completion")]
    assert [
        (
            *(span.attributes[f"radixq.{name}"] for name in ("worker", "attempt.ending")),
            span.is_error,
        )
        for span in attempts
    ] == [
        (killed.worker_id, "lost", True),
        (stopped.worker_id, "released", False),
        (last.worker_id, "completed", False),
    ]
    used = [span.attributes.get("gen_ai.usage.output_tokens") for span in attempts]
    assert used == [None, None, 300]
    waits = sorted(
        (s for s in spans if s.name == "queue"), key=lambda s: s.attributes["radixq.attempt"]
    )
    assert [wait.end for wait in waits] == [attempt.start for attempt in attempts]
    assert waits[1].start == attempts[0].end
    [gateway] = [span for span in spans if span.parent == CALLER]
    assert {span.parent for span in waits + attempts} == {gateway.id}
    assert {span.service for span in spans} == {"llm"}
