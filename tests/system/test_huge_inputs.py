"""15 MB of input for a model with a 128k context, whose worker may grow by only 200 MB."""

import shutil

import pytest

from benchmarks.huge_inputs import BODIES, CONTEXT, path_of
from tests.support.deployments import fleet
from tests.support.memory_caps import memory_cap, with_small_stacks
from tests.support.pooling_models import amend

pytestmark = pytest.mark.slow

OVERFLOW = "context_length_exceeded"


@pytest.fixture(scope="module")
def capped(tiny_model, tmp_path_factory, rabbitmq):
    folder = tmp_path_factory.mktemp("capped")
    model = shutil.copytree(tiny_model("llama"), folder / "model")
    amend(model / "config.json", max_position_embeddings=CONTEXT)
    flags = ["--context-length", CONTEXT, "--kv-cache-tokens", CONTEXT, "--max-running", 4]
    database = f"sqlite:///{folder}/radixq.db"
    with fleet(
        model, folder, rabbitmq.url, database, flags, workers=1, launch=with_small_stacks
    ) as server:
        server.chat()
        with memory_cap(200, server.workers[0].process.pid):
            yield server


def outcome_of(server, body):
    body = body | {"model": server.model, "max_tokens": 1}
    accepted = server.http.post(path_of(body), json=body, headers={"Prefer": "respond-async"})
    assert accepted.status_code == 202, accepted.text
    return server.ended(accepted.json()["id"])


@pytest.mark.parametrize(
    ("kind", "code"),
    [
        ("CSV", OVERFLOW),
        ("4 MB of CSV and an emoji", OVERFLOW),
        ("15 MB of emoji", OVERFLOW),
        ("a call's arguments", OVERFLOW),
        ("1,000 prompts", "limit_exceeded"),
    ],
)
def test_it_is_refused(capped, kind, code):
    assert outcome_of(capped, BODIES[kind]()).error_code == code


@pytest.mark.parametrize("kind", ["Chinese, truncated", "control tokens, truncated"])
def test_it_is_truncated(capped, kind):
    row = outcome_of(capped, BODIES[kind]() | {"truncate_prompt_tokens": 100})
    assert (row.status, row.prompt_tokens) == ("completed", 100)


def test_a_small_regex_that_would_take_700_mb_is_refused(capped):
    body = {"prompt": "a", "guided_regex": "(?i)" + r"\pL" * 20_000}
    assert outcome_of(capped, body).error_code == "invalid_constraint"
