"""Every route, with bodies made from its schema."""

import pytest

from radixq_shared.store.tenants import webhooks
from tests.support.batches import ended, jsonl, line, start
from tests.support.fuzzing import fuzz
from tests.support.stores import Harness

pytestmark = pytest.mark.slow


@pytest.mark.timeout(3600)
def test_no_server_error_and_no_response_outside_the_schema(guarded, tmp_path):
    client = guarded.client
    batch = ended(client, start(client, jsonl([line("a", guarded.model), line("b", "unknown")])))
    response = client.responses.create(model=guarded.model, input="Hi", max_output_tokens=2)
    subscription = webhooks.Subscription("hook", "http://hook.test/", ["batch.expired"])
    tenant = guarded.tenant_of("root")
    endpoint = Harness(guarded.database)(webhooks.create, tenant, subscription, 1)
    known = {
        "endpoint_id": endpoint.id,
        "model": guarded.model,
        "name": guarded.model,
        "completion_id": guarded.chat().id,
        "job_id": response.id,
        "response_id": response.id,
        "previous_response_id": response.id,
        "batch_id": batch.id,
        "file_id": batch.output_file_id,
        "input_file_id": batch.input_file_id,
    }
    assert fuzz(guarded, tmp_path, known)
