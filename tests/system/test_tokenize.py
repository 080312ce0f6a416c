"""/tokenize, /detokenize and /version, with a real worker."""

import io
from functools import partial

import pytest
from PIL import Image

from radixq_shared import __version__
from tests.support.chats import Chat, picture
from tests.support.servers import eventually

HELLO = [{"role": "user", "content": "Hello"}]
TOOL = {"type": "function", "function": {"name": "f", "description": "Does a thing."}}
SCHEMA = {"name": "s", "schema": {"type": "object", "properties": {"a": {"type": "boolean"}}}}


def turned_photo():
    file, exif = io.BytesIO(), Image.Exif()
    exif[274] = 6
    Image.new("RGB", (300, 90), "red").save(file, "JPEG", exif=exif)
    return file.getvalue()


def post(server, path="/tokenize", **body):
    response = server.http.post(path, json=body)
    assert response.status_code == 200, response.text
    return response.json()


@pytest.mark.parametrize(
    "fields",
    [
        {"messages": HELLO},
        {"messages": HELLO, "tools": [TOOL]},
        {"messages": HELLO, "add_generation_prompt": False},
        {"messages": HELLO, "continue_final_message": True},
        {"messages": [{"role": "user", "content": "word " * 5000}], "truncate_prompt_tokens": -1},
        {"messages": HELLO, "response_format": {"type": "json_schema", "json_schema": SCHEMA}},
        {"messages": Chat([[picture("red_circle"), "A", turned_photo()]], "auto").for_openai()},
        {"messages": [{"role": "user", "content": "<end_of_utterance>"}]},
    ],
)
def test_a_chat_has_the_tokens_that_generating_reports(server, fields):
    answer = post(server, model=server.model, **fields, max_tokens=1)
    usage = server.chat(**fields, max_tokens=1, ignore_eos=False).usage
    assert answer["count"] == len(answer["tokens"]) == usage.prompt_tokens
    assert (answer["max_model_len"], answer["token_strs"]) == (2048, None)


def test_a_prompt_goes_to_tokens_and_back(server, reference):
    text, tokenizer = "Naïve 😀 text<end_of_utterance>", reference.tokenizer
    answer = post(server, model=server.model, prompt=text, return_token_strs=True)
    assert answer["tokens"] == tokenizer.encode(text)
    assert answer["token_strs"] == tokenizer.convert_ids_to_tokens(answer["tokens"])
    assert answer["count"] == server.complete(text, max_tokens=1).usage.prompt_tokens
    decoded = post(server, "/detokenize", model=server.model, tokens=answer["tokens"])
    assert decoded == {"prompt": tokenizer.decode(answer["tokens"])}


def test_a_prompt_beyond_the_context_is_counted_and_not_stored(server):
    rows = "SELECT (SELECT count(*) FROM jobs), (SELECT count(*) FROM images)"
    before, text = server.sql(rows), "word " * 300_000  # more than one piece each way
    pictures = [picture("red_circle"), turned_photo()] * 32
    for parts, least in (([text], 300_000), (pictures, 2048)):
        messages = Chat([parts], "auto").for_openai()
        assert post(server, model=server.model, messages=messages)["count"] > least
    assert server.sql(rows) == before


def test_counting_does_not_wait_for_a_slot(server):
    body = {"model": server.model, "prompt": "a", "n": 128, "max_tokens": 2000, "ignore_eos": True}
    submit = partial(server.http.post, "/v1/completions", headers={"prefer": "respond-async"})
    jobs = [f"/v1/jobs/{submit(json=body).json()['id']}" for _ in range(6)]
    try:
        eventually(lambda: server.http.get(jobs[0]).json()["status"] != "queued", 60)
        assert post(server, model=server.model, messages=HELLO)["count"]
        assert {server.http.get(job).json()["status"] for job in jobs} <= {"queued", "running"}
    finally:
        for job in reversed(jobs):
            server.http.post(f"{job}/cancel")
        for job in jobs:
            server.ended(job.rpartition("/")[2])


def test_the_version_is_the_packages(server):
    assert server.http.get("/version").json() == {"version": __version__}
