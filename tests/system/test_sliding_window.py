"""A model whose layers all have a window is served beyond its KV pool, even through a failover."""

from itertools import islice

import pytest
import torch

from tests.support.deployments import fleet
from tests.support.engines import Reference, random_tokens
from tests.support.tiny_models import VOCAB_SIZE

pytestmark = pytest.mark.slow

POOL, LENGTH = 100, 1500


def test_a_stream_that_has_outgrown_the_pool_goes_on_elsewhere(
    tiny_model, tmp_path, rabbitmq, postgresql
):
    folder, prompt = tiny_model("mistral"), random_tokens(POOL + 20, 0)
    reference = Reference(folder)
    never = {"eos_token_id": VOCAB_SIZE, "pad_token_id": 0}
    answer = reference.generate({"input_ids": torch.tensor([prompt])}, LENGTH, **never)
    expected = reference.logprobs(prompt, answer).amax(-1).tolist()

    flags = ["--kv-cache-tokens", POOL]
    with fleet(folder, tmp_path, rabbitmq.url, postgresql.new_database(), flags) as server:
        stream = server.complete(prompt, max_tokens=LENGTH, logprobs=0, stream=True)
        chunks = list(islice(stream, 20))
        [(owner,)] = server.sql("SELECT worker FROM jobs")
        next(role for role in server.workers if role.worker_id == owner).process.kill()
        chunks += stream
        assert server.ended(chunks[0].id).attempts == 2
    logprobs = [chunk.choices[0].logprobs for chunk in chunks]
    heard = [each for part in logprobs if part for each in part.token_logprobs]
    assert heard == pytest.approx(expected, abs=1e-3)
