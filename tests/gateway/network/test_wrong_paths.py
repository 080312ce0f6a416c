"""What a client with a wrong base URL is told."""

import openai
import pytest

CHAT = "/v1/chat/completions"
REMOVE_V1 = "Remove /v1 from the end of the base URL"
MISTAKES = [
    ("POST /chat/completions", CHAT, "Add /v1 to the end of the base URL"),
    ("POST /completions", "/v1/completions", "Add /v1"),
    ("GET /files/file-1", "/v1/files/file-1", "Add /v1"),
    (f"POST /v1{CHAT}", CHAT, REMOVE_V1),
    ("POST /v1/generate", "/generate", REMOVE_V1),
    ("POST /v1//chat/completions", CHAT, "extra slash"),
    (f"POST /{CHAT}", CHAT, "extra slash"),
    (f"POST {CHAT}/chat/completions", CHAT, "Remove /chat/completions from the end"),
    ("POST /v1/responses/responses", "/v1/responses", "Remove /responses from the end"),
    (f"POST /llm{CHAT}", CHAT, "`--root-path /llm`"),
    ("POST /api/chat/completions", CHAT, "replace /api with /v1"),
]


async def test_a_404_names_the_right_path_and_the_change(start):
    server = await start()
    for sent, right, advice in MISTAKES:
        method, path = sent.split()
        response = await server.http.request(method, server.url + path)
        error = response.json()["error"]
        assert (response.status_code, error["code"]) == (404, "not_found"), sent
        assert f"The right path is {right}. " in error["message"]
        assert advice in error["message"]


async def test_a_path_that_may_be_another_apis_gets_only_a_guess(start):
    server = await start()
    for path, guess in (
        ("/v1/fine_tuning/jobs", "/v1/jobs, remove /fine_tuning"),
        ("/v1/messages/batches", "/v1/batches, remove /messages"),
        (f"{CHAT}/models", "/v1/models, remove /chat/completions"),
    ):
        assert f"is not a route. If you meant {guess} " in (await server.http.get(path)).text


async def test_a_models_name_may_end_in_a_slash(start, db):
    db.heartbeat("from a folder", model="llama/")
    server = await start()
    assert (await server.http.get("/v1/models/llama/")).json()["id"] == "llama/"
    assert (await server.http.get("/v1/models/")).json()["object"] == "list"


async def test_a_slash_at_the_end_of_a_route_changes_nothing(start):
    server = await start(api_key="secret")
    assert (await server.http.get("/health/")).status_code == 200
    assert (await server.http.post(f"{CHAT}/", json={})).status_code == 401
    response = await server.http.post(f"{CHAT}/", json={}, headers={"x-api-key": "secret"})
    assert response.json()["error"]["code"] == "missing_required_parameter"


async def test_a_base_url_alone_gets_examples(start):
    server = await start()
    for method, path, example in (
        ("GET", "/v1", "/v1/models"),
        ("GET", "/v1/", "/v1/models"),
        ("GET", "/", "/v1/models"),
        ("POST", "/v1/chat", CHAT),
    ):
        response = await server.http.request(method, path)
        assert (response.status_code, example in response.text) == (404, True), response.text


async def test_other_errors_get_no_hint(start):
    server = await start()
    for method, path, status in (
        ("GET", "/v1/completions", 405),
        ("POST", "/v1/jobs/job-1", 405),
        ("GET", "/v1/nothing", 404),
        ("GET", "/v1/jobs/nothing", 404),
        ("GET", "/a" * 1000 + "/models", 404),
    ):
        response = await server.http.request(method, path)
        assert (response.status_code, "right path" in response.text) == (status, False), path


async def test_the_dialect_that_was_meant_reads_the_key_and_words_the_error(start):
    server = await start(api_key="secret")
    response = await server.http.post("/v1/v1/messages", headers={"x-api-key": "secret"})
    error = response.json()["error"]
    assert (response.status_code, error["type"]) == (404, "not_found_error")
    assert f"/v1/messages. {REMOVE_V1}" in error["message"]


async def test_the_sdk_shows_the_hint_to_a_caller_with_a_key(start):
    server = await start(api_key="secret")
    with pytest.raises(openai.NotFoundError, match="Add /v1"):
        await openai.AsyncOpenAI(base_url=server.url, api_key="secret").models.list()
    assert (await server.http.get("/models")).status_code == 401
