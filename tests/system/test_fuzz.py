"""Schemathesis over /openapi.json. FUZZ_EXAMPLES and FUZZ_SEED make the run longer, or another."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from radixq_shared.store import webhooks
from tests.support.batches import ended, jsonl, line, start
from tests.support.stores import Harness

pytestmark = pytest.mark.slow

CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
]
HOOKS = Path(__file__).parent.parent / "support" / "fuzz_hooks.py"


@pytest.mark.timeout(3600)
def test_no_server_error_and_no_response_outside_the_schema(guarded, tmp_path):
    client = guarded.client
    batch = ended(client, start(client, jsonl([line("a", guarded.model), line("b", "unknown")])))
    response = client.responses.create(model=guarded.model, input="Hi", max_output_tokens=2)
    subscription = webhooks.Subscription("hook", "http://hook.test/", ["batch.expired"])
    endpoint = Harness(guarded.database)(webhooks.create, "key:root", subscription, 1)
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
    [(before,)] = guarded.sql("SELECT count(*) FROM request_log")
    options = {
        "--header": f"Authorization: Bearer {guarded.key}",
        "--checks": ",".join(CHECKS),
        "--phases": "fuzzing",
        "--max-examples": os.environ.get("FUZZ_EXAMPLES", "10"),
        "--seed": os.environ.get("FUZZ_SEED", "1"),
        "--generation-database": "none",
        "--suppress-health-check": "all",
        "--request-timeout": "120",
    }
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{guarded.url}/openapi.json"]
    environment = {"SCHEMATHESIS_HOOKS": str(HOOKS)} | {f"KNOWN_{k}": v for k, v in known.items()}
    done = subprocess.run(
        [*command, *(part for option in options.items() for part in option)],
        cwd=tmp_path,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    [(after,)] = guarded.sql("SELECT count(*) FROM request_log")
    print(done.stdout[-3000:], f"{after - before} requests became jobs")
    assert done.returncode == 0, done.stdout[:20_000] + done.stderr
    assert after > before
