"""`--deterministic` through the whole stack, with SmolLM2's real weights on a GPU.

They are fetched by name, unless TEST_SMOLLM names a folder that holds them.
"""

import os
from itertools import islice

import pytest

from radixq_worker.models.loading.hub import locate
from tests.support.deployments import fleet

pytestmark = [pytest.mark.slow, pytest.mark.gpu]

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FLAGS = ["--device", "cuda", "--deterministic", "--kv-cache-tokens", 20_000]
TOKENS = 3000


def tokens_and_logprobs(chunks):
    scored = [choice.logprobs for chunk in chunks for choice in chunk.choices if choice.logprobs]
    return [pair for each in scored for pair in zip(each.tokens, each.token_logprobs, strict=True)]


def test_a_stream_that_fails_over_equals_one_that_does_not(rabbitmq, tmp_path):
    model = locate(os.environ.get("TEST_SMOLLM", MODEL), weights=True).resolve()
    with fleet(model, tmp_path, rabbitmq.url, f"sqlite:///{tmp_path}/radixq.db", FLAGS) as server:

        def stream():
            return server.client.completions.create(
                model=server.model,
                prompt="The history of the lighthouse began",
                max_tokens=TOKENS,
                temperature=1,
                seed=7,
                logprobs=0,
                stream=True,
                extra_body={"ignore_eos": True},
            )

        undisturbed = tokens_and_logprobs(stream())
        disturbed = stream()
        chunks = list(islice(disturbed, 50))
        [(owner,)] = server.sql("SELECT worker FROM jobs WHERE id = :id", id=chunks[0].id)
        [worker] = [worker for worker in server.workers if worker.worker_id == owner]
        worker.process.kill()
        chunks += disturbed

        assert server.ended(chunks[0].id).attempts == 2
        assert len(undisturbed) == TOKENS
        assert tokens_and_logprobs(chunks) == undisturbed
