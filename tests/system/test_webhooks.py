"""Only the tests' own loopback server is contacted."""

import openai
import pytest
from openai.types.webhooks import WebhookEndpointWithSecret

from tests.support.batches import jsonl, line, start
from tests.support.observing import grep
from tests.support.webhooks import receiving


@pytest.fixture
def receiver(server):
    with receiving() as receiver:
        yield receiver
    for endpoint in server.client.webhooks.list():
        assert server.client.webhooks.delete(endpoint.id).deleted


def events(server, receiver, secret):
    while True:
        yield server.client.webhooks.unwrap(*receiver.received.get(timeout=30), secret=secret)


def test_jobs_responses_and_batches_are_announced(server, receiver):
    client = server.client
    wanted = ["job.failed", "job.completed", "response.incomplete"]
    wanted += ["batch.completed", "batch.failed"]
    endpoint = client.webhooks.create(name="mine", url=receiver.url, event_types=wanted)
    WebhookEndpointWithSecret.model_validate(endpoint.to_dict())
    common = {"model": server.model, "extra_body": {"ignore_eos": True}}
    attached = client.responses.create(input="a", max_output_tokens=1, **common)
    as_job = common | {"extra_headers": {"Prefer": "respond-async"}}
    subjects = [
        client.completions.create(prompt="x" * 5000, **as_job),
        client.completions.create(prompt="x", **as_job),
        client.responses.create(input="a", max_output_tokens=1, background=True, **common),
        start(client, jsonl([line("a", server.model)])),
        start(client, b"junk"),
    ]
    expected = {(kind, subject.id) for kind, subject in zip(wanted, subjects, strict=True)}
    heard = events(server, receiver, endpoint.signing_secret)
    while expected:  # earlier tests' jobs may be announced too
        event = next(heard)
        assert event.type in wanted
        assert event.data.id != attached.id
        expected.discard((event.type, event.data.id))


def test_a_delivery_is_repeated_until_it_is_taken(server, receiver):
    hooks, receiver.refusals = server.client.webhooks, 2
    endpoint = hooks.create(name="mine", url=receiver.url, event_types=["batch.failed"])
    batch = start(server.client, b"junk")
    attempts = [receiver.received.get(timeout=30) for _ in range(3)]
    assert len({(body, headers["webhook-id"]) for body, headers in attempts}) == 1
    first, _, third = (int(headers["webhook-timestamp"]) for _, headers in attempts)
    assert third - first >= 3
    assert hooks.unwrap(*attempts[2], secret=endpoint.signing_secret).type == "batch.failed"
    assert "A webhook failed" in str(grep(batch.id, server.roles))
    assert not any("s3cret" in role.log.read_text() for role in server.roles)


def test_changing_an_endpoint_and_its_secret(server, receiver):
    hooks = server.elsewhere.client.webhooks
    first = hooks.create(name="old", url=receiver.url, event_types=["batch.expired"])
    changed = hooks.update(first.id, name="new")
    assert (changed.name, changed.url, hooks.retrieve(first.id)) == ("new", receiver.url, changed)
    assert "signing_secret" not in changed.to_dict()
    assert "batch.expired" in hooks.event_types.list().data

    def accepted(*endpoints):
        assert hooks.test(first.id, event_type="batch.expired").status_code == 204
        delivery = receiver.received.get(timeout=30)
        for endpoint in endpoints:
            try:
                yield bool(hooks.unwrap(*delivery, secret=endpoint.signing_secret))
            except openai.InvalidWebhookSignatureError:
                yield False

    second = hooks.rotate_secret(first.id, keep_old_secret_active_for_24_hours=True)
    assert list(accepted(first, second)) == [True, True]
    third = hooks.rotate_secret(first.id)
    assert list(accepted(first, second, third)) == [False, False, True]
    with pytest.raises(openai.BadRequestError, match=r"http\(s\)"):
        hooks.update(first.id, url="file:///hook")
