"""Counting tokens, with workers' real tokenizers and with workers that cannot answer."""

import asyncio
import shutil
import threading
from contextlib import AsyncExitStack

import pytest

from radixq_gateway.jobs import counting_limits
from radixq_shared.broker import calls
from radixq_shared.jobs import Task
from radixq_shared.store.tenants import keys
from radixq_shared.store.workers import WorkerState
from radixq_shared.tokenizing import QUERY_VERSION, tokenizer_address
from radixq_worker.service.tokenizer_service import (
    LONG_QUERY_BYTES,
    TokenizerService,
    serving_tokenizer,
)
from radixq_worker.text import tokenizer
from tests.support.chats import Chat, picture
from tests.support.credentials import bearer
from tests.support.local_gateways import local_gateway
from tests.support.pooling_models import amend, save_embedder
from tests.support.tiny_models import CONTROL_TOKENS, VOCAB_SIZE
from tests.support.tokenizer_service import pipeline_of

BOS = 0
HELLO = [{"role": "user", "content": "Hello"}]
LONG = "Some words, 1234 <|im_end|>\n" * 6000
ESSAY = [{"role": "user", "content": LONG}]


class Rig:
    def __init__(self, db, server, stack, pipeline):
        self.db, self.server, self.stack, self.pipeline = db, server, stack, pipeline
        self.broker = server.gateway.broker

    async def start(self, worker="w", pipeline=None, **pool):
        service = serving_tokenizer(worker, pipeline or self.pipeline, self.broker)
        await self.stack.enter_async_context(service)
        await self.announce(worker, **pool)

    async def announce(self, worker, *state, **pool):
        self.db.heartbeat(worker, *state, **pool)
        await self.server.gateway.fleet.refresh()

    async def key(self, name, **limits):
        secret = self.db(keys.create, name, False, keys.Quota(**limits))
        await self.server.gateway.keyring.refresh()
        return secret

    async def post(self, path="/tokenize", key="none", status=200, **body):
        response = await self.server.http.post(path, json=body, headers=bearer(key))
        assert response.status_code == status, response.text
        return response.json() if status == 200 else response.json()["error"]

    async def tokens(self, **body):
        return (await self.post(**body))["tokens"]


@pytest.fixture
def database_url(tmp_path):
    return f"sqlite:///{tmp_path / 'radixq.db'}"


@pytest.fixture(scope="module")
def pipeline(tiny_model, tmp_path_factory):
    folder = shutil.copytree(tiny_model("llama"), tmp_path_factory.mktemp("bos") / "model")
    amend(folder / "tokenizer_config.json", bos_token=CONTROL_TOKENS[BOS], add_bos_token=True)
    return pipeline_of(folder)


@pytest.fixture
async def rig(db, store, database_url, pipeline):
    async with (
        local_gateway(store, database_url, worker_wait=0) as server,
        AsyncExitStack() as stack,
    ):
        yield Rig(db, server, stack, pipeline)


@pytest.fixture
def gate(monkeypatch):
    """Until it opens, a query with "wait" in it keeps its thread. Ask for it after `rig`."""
    gate, answer = threading.Event(), TokenizerService.answer
    gate.reached = threading.Event()

    def gated(self, body):
        if b"wait" in body:
            gate.reached.set()
            gate.wait()
        return answer(self, body)

    monkeypatch.setattr(TokenizerService, "answer", gated)
    yield gate
    gate.set()


async def test_special_tokens(rig):
    await rig.start()
    bare = await rig.tokens(prompt="Hi", add_special_tokens=False)
    assert await rig.tokens(prompt="Hi") == [BOS, *bare]
    assert await rig.tokens(prompt="Hi", add_special_tokens=True) == [BOS, *bare]
    chat = await rig.tokens(messages=HELLO)
    assert await rig.tokens(messages=HELLO, add_special_tokens=False) == chat
    assert await rig.tokens(messages=HELLO, add_special_tokens=True) == [BOS, *chat]
    last = await rig.tokens(prompt="Hi", add_special_tokens=False, truncate_prompt_tokens=1)
    assert last == bare[1:] != []
    assert await rig.tokens(prompt="", add_special_tokens=False) == []
    assert await rig.post("/detokenize", tokens=[]) == {"prompt": ""}


async def test_an_embedding_models_input_has_its_prefix(rig, tiny_model, tmp_path):
    folder = save_embedder(tiny_model("llama"), tmp_path / "model", "mean")
    prompts = {"prompts": {"query": "query: "}, "default_prompt_name": "query"}
    amend(folder / "config_sentence_transformers.json", **prompts)
    await rig.start(pipeline=pipeline_of(folder), task=Task.EMBED, accepts_images=True)
    text = await rig.post("/detokenize", tokens=await rig.tokens(prompt="Hi"))
    assert text["prompt"].endswith("query: Hi")
    messages = Chat([[picture("red_circle")]]).for_openai()
    assert "takes none" in (await rig.post(messages=messages, status=400))["message"]


@pytest.mark.parametrize(
    ("path", "body", "param", "words"),
    [
        ("/tokenize", {}, "prompt", "or `messages` is required"),
        ("/tokenize", {"prompt": "a", "messages": HELLO}, "messages", "cannot go with"),
        ("/tokenize", {"messages": HELLO, "chat_template": "x"}, "chat_template", "not supported"),
        ("/tokenize", {"prompt": "a" * (4 << 20)}, "prompt", "limit is 4194304"),
        ("/detokenize", {"tokens": [VOCAB_SIZE]}, "tokens", f"0 to {VOCAB_SIZE - 1}"),
        ("/detokenize", {"tokens": [BOS] * 500_000}, "tokens", "bytes of text"),
    ],
    ids=range(6),
)
async def test_refusals(rig, path, body, param, words):
    await rig.start()
    error = await rig.post(path, status=400, **body)
    assert error["param"] == param
    assert words in error["message"]


async def test_the_model_is_optional_only_if_there_is_one(rig):
    assert (await rig.post(prompt="Hi", status=503))["code"] == "no_worker"
    await rig.start()
    await rig.start("x", model="other")
    assert "'m', 'other'" in (await rig.post(prompt="Hi", status=400))["message"]
    await rig.post(prompt="Hi", model="other")
    await rig.post(prompt="Hi", model="none", status=404)


async def test_a_dead_worker_is_passed_over(rig, monkeypatch):
    monkeypatch.setattr(calls, "KEEP_ALIVE_SECONDS", 0.02)
    monkeypatch.setattr(calls, "SILENCE_SECONDS", 0.2)
    await rig.announce("dead")
    assert (await rig.post(prompt="Hi", status=503))["code"] == "no_worker"
    await rig.start(name="second")  # the dead worker's pool is older, so it is asked first
    await rig.announce("dead")
    assert await rig.tokens(prompt="Hi")


async def test_an_older_worker_is_sent_nothing(rig):
    sent = []
    for address in ("old", tokenizer_address("old")):
        await rig.broker.listen(address, sent.append)
    await rig.announce("old", name="older", job_version=QUERY_VERSION - 1)
    assert "older release" in (await rig.post(prompt="Hi", status=503))["message"]
    await rig.start()
    assert await rig.tokens(prompt="Hi")
    assert sent == []


async def test_without_a_worker_the_error_says_so(rig):
    await rig.announce("w", WorkerState.STOPPED)
    error = await rig.post(model="m", prompt="Hi", status=503)
    assert error["message"] == "No worker is serving 'm' just now."


async def test_a_short_prompt_overtakes_a_long_one(rig, gate, monkeypatch):
    await rig.start()
    long = asyncio.create_task(rig.tokens(prompt="wait" * LONG_QUERY_BYTES))
    await asyncio.to_thread(gate.reached.wait)
    assert await rig.tokens(prompt="Hi")
    monkeypatch.setattr(calls, "MAX_CALLS", 1)
    await rig.announce("w")
    assert (await rig.post(prompt="Hi", status=503))["code"] == "busy"
    gate.set()
    assert len(await long) > LONG_QUERY_BYTES


async def test_one_keys_counts_hold_up_no_other_key(rig, gate):
    await rig.start()
    key, other = await rig.key("a"), await rig.key("b")
    flood = asyncio.gather(*(rig.tokens(prompt="wait", key=key) for _ in range(20)))
    await asyncio.to_thread(gate.reached.wait)
    assert await asyncio.wait_for(rig.tokens(prompt="Hi", key=other), 30)
    gate.set()
    await flood


async def test_counts_have_an_allowance_of_their_own(rig):
    await rig.start()
    key, other = await rig.key("a", requests_per_minute=2), await rig.key("b")
    await rig.post(prompt="Hi", key=key)
    await rig.post("/detokenize", tokens=[1], key=key)
    assert "2 token counts a minute" in (await rig.post(prompt="", key=key, status=429))["message"]
    await rig.post(prompt="Hi", key=other)
    await rig.post(prompt="Hi", status=401)
    assert (await rig.server.submit(key)).status_code == 202


async def test_a_tenants_open_counts_are_bounded(rig, gate, monkeypatch):
    monkeypatch.setattr(counting_limits, "MAX_OPEN", 1)
    await rig.start()
    first = asyncio.create_task(rig.tokens(prompt="wait"))
    await asyncio.to_thread(gate.reached.wait)
    assert "at once" in (await rig.post(prompt="Hi", status=429))["message"]
    gate.set()
    assert await first
    assert await rig.tokens(prompt="Hi")


@pytest.mark.parametrize(
    "body", [{"prompt": LONG}, {"prompt": LONG, "add_special_tokens": False}, {"messages": ESSAY}]
)
async def test_a_long_text_is_never_tokenized_whole(rig, monkeypatch, body):
    await rig.start()
    with monkeypatch.context() as patch:
        patch.setattr(tokenizer, "PIECE_LENGTH", 2 * len(LONG))
        whole = await rig.tokens(**body)
    lengths, encode = [], tokenizer._encode

    def measured(backend, text, add_special_tokens):
        lengths.append(len(text))
        return encode(backend, text, add_special_tokens)

    monkeypatch.setattr(tokenizer, "_encode", measured)
    assert await rig.tokens(**body) == whole
    assert max(lengths) < len(LONG) / 2
