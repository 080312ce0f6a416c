"""Real engines and their workers die under running requests, and no answer changes."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
import psutil
import pytest

from tests.support import deployments
from tests.support.chats import Chat, picture
from tests.support.deployments import embedded, fleet
from tests.support.servers import eventually

pytestmark = pytest.mark.slow

# Long enough to be under way when the failure comes.
LONG = {"max_tokens": 1000, "temperature": 1, "seed": 1}
FAULTS = Path(__file__).parents[1] / "support/engine_faults"


def heard(chunks):
    """Each choice's text, tokens and finish reason."""
    choices = {}
    for choice in (choice for chunk in chunks for choice in chunk.choices):
        text, tokens, _ = choices.get(choice.index, ("", [], None))
        tokens = tokens + (choice.logprobs.content if choice.logprobs else [])
        choices[choice.index] = text + (choice.delta.content or ""), tokens, choice.finish_reason
    return [choices[index] for index in sorted(choices)]


def stored(completion):
    return [
        (c.message.content, c.logprobs.content if c.logprobs else [], c.finish_reason)
        for c in completion.choices
    ]


def assert_same(choices, expected):
    """A prefill and a decode step add in different orders, so logprobs differ by rounding."""
    for (text, tokens, reason), wanted in zip(choices, expected, strict=True):
        assert (text, reason) == (wanted[0], wanted[2])
        assert [token.bytes for token in tokens] == [token.bytes for token in wanted[1]]
        logprobs = [token.logprob for token in wanted[1]]
        assert [token.logprob for token in tokens] == pytest.approx(logprobs, abs=1e-3)


def test_serve_finishes_a_job_after_being_killed(tiny_model, tmp_path):
    with embedded(tiny_model("llama"), tmp_path) as server:
        expected, engine = server.chat(**LONG).choices, server.gateway.engine()
        job_id = next(stream := server.chat(**LONG, stream=True)).id
        server.gateway.process.kill()
        eventually(lambda: not engine.is_running() or engine.status() == psutil.STATUS_ZOMBIE)
        stream.close()
    with embedded(tiny_model("llama"), tmp_path) as server:
        assert server.ended(job_id).attempts == 2
        assert server.client.chat.completions.retrieve(job_id).choices == expected
        assert server.gateway.stop() == 0


def test_streams_go_on_when_their_worker_is_killed(tiny_model, tmp_path, rabbitmq, postgresql):
    database, flags = postgresql.new_database(), ["--max-running", 64]
    with fleet(tiny_model("idefics3"), tmp_path, rabbitmq.url, database, flags) as server:
        text = server.chat(**LONG).choices[0].message.content
        late = range(3 * len(text) // 4, len(text))
        stop = next(text[at : at + 4] for at in late if text.find(text[at : at + 4]) == at)
        requests = [
            LONG | {"n": 3, "logprobs": True, "top_logprobs": 2},
            LONG | {"messages": Chat([[picture("stop"), "What is it?"]]).for_openai()},
            LONG | {"stop": [stop], "n": 2},
            LONG | {"frequency_penalty": 0.5, "repetition_penalty": 1.1},
        ]
        response = {"model": server.model, "input": "Hello", "max_output_tokens": 1000}
        response["extra_body"] = {"ignore_eos": True, "seed": 2}
        respond = server.client.responses.create
        messages = server.anthropic().messages
        message = {"model": server.model, "messages": [{"role": "user", "content": "Hello"}]}
        message |= {"max_tokens": 1000, "stop_sequences": [stop]}
        message["extra_body"] = {"ignore_eos": True, "seed": 1, "prompt_cache_key": "together"}
        # One key takes them all to one worker.
        together = {"stream": True, "prompt_cache_key": "together"}
        with ThreadPoolExecutor(6) as pool:
            undisturbed = pool.submit(respond, **response)
            expected = list(pool.map(lambda request: stored(server.chat(**request)), requests))
            assert expected[2][0][2] == "stop"
            assert undisturbed.result().output_text
            events = respond(**response, **together, background=True)
            told = pool.submit(messages.create, **message, stream=True)
            streams = list(pool.map(lambda request: server.chat(**request, **together), requests))
        followed = [next(events) for _ in range(10)]
        start = next(told.result())
        [(owner,)] = server.sql("SELECT DISTINCT worker FROM jobs WHERE finished_at IS NULL")
        next(role for role in server.workers if role.worker_id == owner).process.kill()

        for stream, wanted in zip(streams, expected, strict=True):
            chunks = list(stream)
            assert_same(heard(chunks), wanted)
            assert heard(chunks) == stored(server.client.chat.completions.retrieve(chunks[0].id))
            assert server.ended(chunks[0].id).attempts == 2
            # It stayed live: the stored result would have brought the rest in one piece.
            assert max(len(c.delta.content or "") for chunk in chunks for c in chunk.choices) < 20
        followed += events
        pieces = [event.delta for event in followed if event.type == "response.output_text.delta"]
        final = followed[-1].response
        assert "".join(pieces) == final.output_text == undisturbed.result().output_text
        assert max(map(len, pieces)) < 20
        assert server.ended(final.id).attempts == 2

        _, *deltas, _, end, _ = told.result()
        pieces = [event.delta.text for event in deltas]
        assert "".join(pieces) == text.partition(stop)[0]
        assert max(map(len, pieces)) < 20
        assert (end.delta.stop_reason, end.delta.stop_sequence) == ("stop_sequence", stop)
        usage, row = start.message.usage, server.ended(start.message.id)
        assert usage.input_tokens + usage.cache_read_input_tokens == row.prompt_tokens
        assert row.attempts == 2


@pytest.mark.parametrize(
    ("device", "cause"),
    [("cpu", "IndexError"), pytest.param("cuda", "device-side assert", marks=pytest.mark.gpu)],
)
def test_a_request_that_faults_the_device_fails_alone(
    tiny_model, tmp_path, monkeypatch, device, cause
):
    paths = os.pathsep.join(filter(None, [str(FAULTS), os.environ.get("PYTHONPATH")]))
    monkeypatch.setitem(deployments.ENVIRONMENT, "PYTHONPATH", paths)
    flags = ["--device", device, "--dtype", "float32", "--kv-cache-tokens", 20_000]
    with embedded(tiny_model("llama"), tmp_path, *flags, launch=subprocess.Popen) as server:
        requests = [LONG | {"seed": seed} for seed in range(3)]
        with ThreadPoolExecutor() as pool:
            expected = list(pool.map(lambda request: stored(server.chat(**request)), requests))
            neighbours = list(pool.map(lambda r: server.chat(**r, stream=True), requests))
        with pytest.raises(openai.APIError, match="crashed 3 times") as failure:
            list(server.chat(**LONG | {"seed": 666}, stream=True))
        assert failure.value.code == "engine_crashed"
        assert [heard(stream) for stream in neighbours] == expected
        crashes = server.sql("SELECT crashes FROM jobs WHERE attempts > 1 AND error_code IS NULL")
        assert crashes == [(2,)] * 3
        log = server.gateway.log.read_text()
        assert cause in log
        assert "memory" in log
