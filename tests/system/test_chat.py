"""Chat through the `openai` SDK."""

from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from openai.types.chat import ChatCompletion

from tests.support.chats import Chat, picture
from tests.support.servers import eventually

RED, BLUE, RECEIPT = map(picture, ["red_circle", "blue_square", "receipt"])
CHATS = {
    "text": Chat([["Hello there"]]),
    "one image": Chat([[RED, "What is it?"]]),
    "another of its size": Chat([[BLUE, "What is it?"]]),
    "split image": Chat([[RECEIPT, "The total?"]], detail="high"),
    "captions": Chat([["one", RED, "two", BLUE, "three", RECEIPT]]),
    "follow-up": Chat([[RED, "What is it?"], ["A circle."], [BLUE, "And this?"]]),
}


def expected(reference, chat):
    inputs = reference.inputs(chat.for_transformers(), chat.pictures, chat.detail != "low")
    tokens = reference.generate(inputs, 12, eos_token_id=None)
    return reference.tokenizer.decode(tokens, skip_special_tokens=True), inputs.input_ids.shape[1]


def text_of(completion):
    return completion.choices[0].message.content


def test_answers_equal_transformers_when_all_are_asked_at_once(server, reference):
    with ThreadPoolExecutor(12) as pool:
        chats = [*CHATS.values()] * 2
        answers = list(pool.map(lambda chat: server.chat(chat.for_openai(), n=2), chats))
    for chat, answer in zip(chats, answers, strict=True):
        text, prompt_tokens = expected(reference, chat)
        ChatCompletion.model_validate(answer.to_dict())
        assert [(c.index, c.message.content) for c in answer.choices] == [(0, text), (1, text)]
        assert (answer.usage.prompt_tokens, answer.usage.completion_tokens) == (prompt_tokens, 24)
        assert answer.usage.total_tokens == prompt_tokens + 24
    assert text_of(answers[1]) != text_of(answers[2])
    served_by = {server.ended(answer.id).worker for answer in answers}
    assert served_by == {worker.worker_id for worker in server.workers}


@pytest.mark.parametrize("path", ["/red", "/moved"])
def test_an_image_by_url(server, reference, picture_site, path):
    messages = CHATS["one image"].for_openai()
    messages[0]["content"][0]["image_url"]["url"] = picture_site + path
    assert text_of(server.chat(messages)) == expected(reference, CHATS["one image"])[0]


def test_usage_reports_cache_hits(server):
    messages = Chat([["Nobody has asked this before", RED]]).for_openai()
    usages = [server.chat(messages).usage for _ in range(3)]  # one more than there are workers
    hits = [usage.prompt_tokens_details.cached_tokens for usage in usages]
    assert hits[0] < 10
    assert max(hits) == usages[0].prompt_tokens - 1


def test_a_stored_completion_comes_back_the_same(server):
    options = {"n": 2, "logprobs": True, "top_logprobs": 2, "metadata": {"team": "a\0b"}}
    answer = server.chat(CHATS["captions"].for_openai(), **options)
    assert server.client.chat.completions.retrieve(answer.id) == answer
    assert answer.metadata == {"team": "a\0b"}

    row = server.ended(answer.id)
    assert (row.endpoint, row.model) == ("/v1/chat/completions", server.model)
    assert (row.status, row.error_code, row.attempts, row.images) == ("completed", None, 1, 3)
    assert (row.prompt_tokens, row.completion_tokens) == (answer.usage.prompt_tokens, 24)
    assert 0 <= row.queue_ms < row.first_token_ms <= row.total_ms + 1


@pytest.mark.parametrize("id", ["chatcmpl-0123", "nonsense\0"])
def test_an_unknown_completion(server, id):
    with pytest.raises(openai.NotFoundError):
        server.client.chat.completions.retrieve(id)


def test_store_false_leaves_only_the_usage_row(server):
    chat = Chat([[picture("stop") + b"unique", "A secret"]])
    answer, [key] = server.chat(chat.for_openai(), store=False), chat.files
    with pytest.raises(openai.NotFoundError):
        server.client.chat.completions.retrieve(answer.id)
    eventually(lambda: not server.sql("SELECT 1 FROM job_contents WHERE job_id = :a", a=answer.id))
    assert not server.sql("SELECT 1 FROM images WHERE sha256 = :key", key=key)
    assert server.ended(answer.id).completion_tokens == 12


def test_a_seed_repeats_and_choices_differ(server):
    def texts(**options):
        return [c.message.content for c in server.chat(temperature=1, n=3, **options).choices]

    assert texts(seed=5) == texts(seed=5) != texts(seed=-(2**63))
    assert len({*texts(seed=5), *texts(), *texts()}) == 9


def test_bias_and_penalties_reach_the_sampler(server, token_of):
    bias = {token_of(ord("x")): 100, token_of(ord("y")): 85}
    assert text_of(server.chat(logit_bias=bias)) == "x" * 12
    assert "y" in text_of(server.chat(logit_bias=bias, max_tokens=30, frequency_penalty=2))
    plain = text_of(server.chat(max_tokens=100))
    for penalty in ("presence_penalty", "repetition_penalty"):
        assert text_of(server.chat(max_tokens=100, **{penalty: 2})) != plain


def test_logprobs_equal_transformers(server, reference):
    inputs = reference.inputs(CHATS["text"].for_transformers())
    tokens = reference.generate(inputs, 12, eos_token_id=None)
    scores = reference.logprobs(inputs.input_ids[0].tolist(), tokens)
    answer = server.chat(CHATS["text"].for_openai(), logprobs=True, top_logprobs=3)
    for entry, row in zip(answer.choices[0].logprobs.content, scores, strict=True):
        best = row.topk(3).values.tolist()
        assert [top.logprob for top in entry.top_logprobs] == pytest.approx(best, abs=1e-4)
        assert entry.logprob == entry.top_logprobs[0].logprob
        assert entry.bytes == entry.top_logprobs[0].bytes


def test_a_result_too_large_for_an_event_comes_from_sql(server):
    answer = server.chat(max_tokens=200, logprobs=True, top_logprobs=20)
    assert len(answer.choices[0].logprobs.content) == 200


def test_the_ways_to_end(server, token_of):
    def ending(**options):
        answer = server.chat(**{"ignore_eos": False} | options)
        return text_of(answer), answer.choices[0].finish_reason, answer.usage.completion_tokens

    x = token_of(ord("x"))
    assert ending(logit_bias={"1": 100}) == ("", "stop", 1)
    assert ending(logit_bias={"1": 100, x: 80}, min_tokens=3) == ("xxx", "stop", 4)
    assert ending(logit_bias={x: 100}, stop_token_ids=[int(x)]) == ("", "stop", 1)
    assert ending(logit_bias={x: 100}, stop="xxx") == ("", "stop", 3)
    assert ending(logit_bias={x: 100}, max_completion_tokens=2) == ("xx", "length", 2)


@pytest.mark.parametrize("max_tokens", [None, 5000])
def test_generation_stops_at_the_end_of_the_context(server, max_tokens):
    answer = server.chat("x" * 2000, max_tokens=max_tokens)
    assert (answer.choices[0].finish_reason, answer.usage.total_tokens) == ("length", 2048)


def test_what_clients_really_send_is_accepted(server):
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    messages = [
        {"role": "developer", "content": [{"type": "text", "text": "Be brief"}]},
        {"role": "user", "content": "nul \0 here", "name": "Ann"},
        {"role": "assistant", "content": None, "tool_calls": [call], "refusal": None},
        {"role": "tool", "content": [{"type": "text", "text": "4"}], "tool_call_id": "1"},
    ]
    nulls = dict.fromkeys(["n", "stop", "seed", "top_p", "logit_bias", "response_format"])
    answer = server.chat(messages, tools=[], user="u", service_tier="auto", **nulls)
    assert answer.usage.completion_tokens == 12


def test_half_a_surrogate_pair_from_curl(server):
    message = b'{"role": "user", "content": "a\\ud83db"}'
    body = b'{"model": "%b", "max_tokens": 1, "messages": [%b]}' % (server.model.encode(), message)
    form = {"content-type": "application/x-www-form-urlencoded"}
    response = server.http.post("/v1/chat/completions", content=body, headers=form)
    assert response.json()["usage"]["prompt_tokens"] == server.chat("a\ufffdb").usage.prompt_tokens


@pytest.mark.parametrize("token", ["<image>", "<|im_end|>"])
def test_a_control_token_typed_as_text_stays_text(server, token):
    def prompt_tokens(*texts):
        return server.chat(Chat([[RED, *texts]]).for_openai()).usage.prompt_tokens

    assert prompt_tokens(token) == prompt_tokens("x" * len(token))
    assert prompt_tokens(token[:3], token[3:]) == prompt_tokens(token)


def test_models_health_and_readiness(server):
    assert [model.id for model in server.client.models.list()] == [server.model]
    assert server.client.models.retrieve(server.model).max_model_len == 2048
    for path in ("/health", "/ready", "/openapi.json"):
        response = server.http.get(path)
        assert response.status_code == 200
        assert response.headers["x-request-id"]
