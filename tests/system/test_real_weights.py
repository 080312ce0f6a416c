"""SmolVLM's real weights on a GPU, through the OpenAI SDK, a gateway, RabbitMQ, workers and SQL.

They are fetched by name, unless TEST_SMOLVLM names a folder that holds them.
"""

import os
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice

import pytest

from radixq_worker.models.loading.hub import locate
from tests.support.chats import Chat, picture
from tests.support.deployments import fleet
from tests.support.known_answers import KNOWN, check_known_answer

pytestmark = [pytest.mark.slow, pytest.mark.gpu]

AT_ONCE = 64
STREAMED_TOKENS = 3000


@pytest.fixture(scope="module")
def smolvlm(rabbitmq, tmp_path_factory):
    """Two workers that share the GPU, on the default type."""
    model = locate(os.environ.get("TEST_SMOLVLM", KNOWN["model"]), weights=True).resolve()
    folder = tmp_path_factory.mktemp("smolvlm")
    flags = ["--device", "cuda", "--kv-cache-tokens", 50_000]
    with fleet(model, folder, rabbitmq.url, f"sqlite:///{folder}/radixq.db", flags) as running:
        for worker in running.workers:
            assert re.search("on cuda.*, to compute in bfloat16", worker.log.read_text())
            assert "Capturing CUDA graphs" in worker.log.read_text()
        yield running
        logs = [role.log.read_text() for role in running.roles]
        assert not any("Traceback" in log for log in logs), "\n".join(logs)


@pytest.mark.parametrize("case", KNOWN["cases"], ids=lambda case: case["answer"].strip())
def test_a_known_answer_alone(smolvlm, case):
    # A new tenant finds nothing in the prefix cache.
    answer = check_known_answer(smolvlm.with_new_key(), case)
    assert answer.usage.prompt_tokens_details.cached_tokens == 0
    assert smolvlm.ended(answer.id).status == "completed"


def test_a_stream_survives_its_worker_being_killed(smolvlm):
    server = smolvlm.with_new_key()
    chat = Chat([[picture("receipt"), "Describe this picture in detail."]])
    length = {"max_tokens": STREAMED_TOKENS, "min_tokens": STREAMED_TOKENS, "ignore_eos": False}
    stream = server.chat(chat.for_openai(), **length, stream=True)
    chunks = list(islice(stream, 50))
    job_id = chunks[0].id
    [(owner,)] = server.sql("SELECT worker FROM jobs WHERE id = :id", id=job_id)
    [worker] = [worker for worker in server.workers if worker.worker_id == owner]
    worker.process.kill()
    chunks += stream

    stored = server.client.chat.completions.retrieve(job_id)
    streamed = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
    assert streamed == stored.choices[0].message.content
    assert chunks[-1].choices[0].finish_reason == "length"
    assert stored.usage.completion_tokens == STREAMED_TOKENS
    assert server.ended(job_id).attempts == 2
    print(f"{len(chunks)} chunks, {len(streamed)} characters: {streamed[:300]!r}")


def test_known_answers_64_at_once(smolvlm):
    """It comes after the kill, so that one engine gets them all."""
    server, together = smolvlm.with_new_key(), threading.Barrier(AT_ONCE)

    def ask(case):
        together.wait()
        return check_known_answer(server, case)

    with ThreadPoolExecutor(AT_ONCE) as pool:
        answers = list(pool.map(ask, islice(cycle(KNOWN["cases"]), AT_ONCE)))
    rows = [server.ended(answer.id) for answer in answers]
    assert [(row.status, row.attempts) for row in rows] == [("completed", 1)] * AT_ONCE
    print(f"The slowest took {max(row.total_ms for row in rows):.0f} ms")
