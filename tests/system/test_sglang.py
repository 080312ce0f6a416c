"""SGLang's protocol: the examples on real weights with the real client, then its corners."""

import base64
import json

import pytest
import sglang as sgl
import torch

from examples import sglang_choices, sglang_image_fork, sglang_regex, sglang_stream
from radixq_worker.models.loading.hub import locate
from tests.support.chats import PICTURES, picture
from tests.support.deployments import embedded
from tests.support.engines import Reference
from tests.support.servers import eventually
from tests.support.tiny_models import TOKENS_PER_TILE

TEXT_MODEL, VISION_MODEL = (
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "HuggingFaceTB/SmolVLM-256M-Instruct",
)
CONTEXT = 200


@pytest.fixture(scope="module")
def backend(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sglang")
    with embedded(TEXT_MODEL, folder, "--context-length", CONTEXT) as server:
        yield sgl.RuntimeEndpoint(server.url)


@pytest.fixture(scope="module")
def real_reference():
    return Reference(locate(TEXT_MODEL, weights=True))


@pytest.mark.slow
def test_forks_share_their_image(tmp_path):
    # The real weights, told not to cut pictures up: 17 tiles each would take minutes.
    (model := tmp_path / "model").mkdir()
    for file in locate(VISION_MODEL, weights=True).iterdir():
        if file.name == "preprocessor_config.json":
            options = json.loads(file.read_text()) | {"do_image_splitting": False}
            (model / file.name).write_text(json.dumps(options))
        else:
            (model / file.name).symlink_to(file)

    red, blue = (str(PICTURES / f"{name}.png") for name in ("red_circle", "blue_square"))
    with embedded(model, tmp_path) as server:
        backend, describe = sgl.RuntimeEndpoint(server.url), sglang_image_fork.describe
        states = describe.run_batch([{"picture": red}, {"picture": blue}], backend=backend)
        states.append(describe.run(picture=red, backend=backend))
        wanted = [("red", "circle"), ("blue", "square"), ("red", "circle")]
        for state, words in zip(states, wanted, strict=True):
            assert all(w in text.lower() for w, text in zip(words, state.ret_value, strict=True))
        # The tower only runs for positions that are computed, and an image has 64.
        computed = server.sql("SELECT prompt_tokens - cached_tokens FROM request_log")
        assert (len(computed), sum(count >= 64 for (count,) in computed)) == (6, 2)
        assert sum(count for (count,) in computed) < 3 * 64


@pytest.mark.slow
def test_choices_are_transformers_choices_cold_and_cached(backend, real_reference):
    assert backend.get_model_name() == TEXT_MODEL
    arguments = [{"question": question} for question in sglang_choices.QUESTIONS]
    cold, cached = (sglang_choices.yes_or_no.run_batch(arguments, backend=backend) for _ in "12")
    tokenizer = real_reference.tokenizer
    options = [tokenizer.convert_tokens_to_ids(letter) for letter in "YN"]
    prompts = [state.text()[:-1] for state in cold]
    inputs = tokenizer(prompts, padding=True, padding_side="right", return_tensors="pt")
    with torch.inference_mode():
        logits = real_reference.model(**inputs).logits[range(50), inputs.attention_mask.sum(1) - 1]
    wanted = logits.log_softmax(-1)[:, options]
    assert set(wanted.argmax(1).tolist()) == {0, 1}

    for states in (cold, cached):
        assert [state["answer"] for state in states] == ["YN"[i] for i in wanted.argmax(1)]
        scores = [state.get_meta_info("answer")["normalized_prompt_logprobs"] for state in states]
        torch.testing.assert_close(torch.tensor(scores), wanted, atol=1e-3, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    "method",
    [
        sgl.token_length_normalized,
        sgl.greedy_token_selection,
        sgl.unconditional_likelihood_normalized,
    ],
    ids=lambda method: type(method).__name__,
)
@pytest.mark.parametrize("space", ["", " "], ids=["whole tokens", "healed"])
def test_each_selection_method(backend, real_reference, method, space):
    prompt, cities = "The capital of France is", [" Ouagadougou", " Paris"]

    @sgl.function
    def capital(s):
        choices = [city.removeprefix(space) for city in cities]
        s += prompt + space + sgl.gen("city", choices=choices, choices_method=method)

    def assert_scores(triples, before, tokens):
        wanted = real_reference.logprobs(before, tokens)[range(len(tokens)), tokens]
        assert [id for _, id, _ in triples] == tokens
        assert [score for score, _, _ in triples] == pytest.approx(wanted.tolist(), abs=1e-3)

    state, encode = capital.run(backend=backend), real_reference.tokenizer.encode
    info, long = state.get_meta_info("city"), encode(cities[0])
    for triples, city in zip(info["input_token_logprobs"], cities, strict=True):
        assert_scores(triples, encode(prompt), encode(city))
    if method.requires_unconditional_logprobs:
        (first, *rest), [only] = info["unconditional_token_logprobs"]
        assert (first[:2], only[0]) == ([None, long[0]], None)
        assert_scores(rest, long[:1], long[1:])
    else:
        assert state["city"].strip() == "Paris"


@pytest.mark.slow
def test_a_regex_runs_into_the_end_of_the_context(backend):
    state = sglang_regex.sing.run(beginning="A counting song: ", backend=backend)
    info = state.get_meta_info("song")
    assert info["finish_reason"]["type"] == "length"
    assert info["prompt_tokens"] + info["completion_tokens"] == CONTEXT
    assert state["song"].count("green bottles, and the song goes on") > 5


@pytest.mark.slow
def test_a_stream(backend, real_reference):
    state = sglang_stream.ask.run(question="Where is Paris?", stream=True, backend=backend)
    pieces = list(state.text_iter("answer"))
    inputs = real_reference.tokenizer("USER:Where is Paris?\nASSISTANT:", return_tensors="pt")
    wanted = real_reference.generate(inputs, 16)
    assert "".join(pieces) == real_reference.tokenizer.decode(wanted, skip_special_tokens=True)
    assert len(pieces) > 1


def generate(server, status=200, params=None, **body):
    params = {"temperature": 0, "max_new_tokens": 4, "ignore_eos": True} | (params or {})
    url = f"/sglang/{server.model}/generate"
    response = server.http.post(url, json=body | {"sampling_params": params})
    assert response.status_code == status, response.text
    return response if body.get("stream") else response.json()


def test_lists_images_and_logprobs(server):
    image = base64.b64encode(picture("red_circle")).decode()
    answers = generate(server, text=["<image>A", "A", "B<image>"], image_data=image)
    assert [a["meta_info"]["prompt_tokens"] > 5 * TOKENS_PER_TILE for a in answers] == [True] * 3
    assert answers[0]["output_ids"] == answers[1]["output_ids"] != answers[2]["output_ids"]

    scoring = {"return_logprob": True, "top_logprobs_num": 2, "return_text_in_logprobs": True}
    [whole] = generate(server, input_ids=[[40, 41, 42]], **scoring)
    info = whole["meta_info"]
    assert [(p is None, id) for p, id, _ in info["input_token_logprobs"]] == [
        *[(True, 40), (False, 41), (False, 42)]
    ]
    assert [top[0] for top in info["output_top_logprobs"]] == info["output_token_logprobs"]
    end = generate(server, input_ids=[40, 41, 42], logprob_start_len=1, **scoring)["meta_info"]
    [(score, id, _)] = end["input_token_logprobs"]
    assert (id, score) == (42, pytest.approx(info["input_token_logprobs"][2][0], abs=1e-4))
    assert end["normalized_prompt_logprob"] == score


def test_a_stream_is_cumulative_and_ends_as_the_whole_does(server):
    params = {"regex": "(é|ab|😀){5}x+", "stop": "xx", "ignore_eos": False, "max_new_tokens": 40}
    whole = generate(server, text="Go", params=params)
    lines = generate(server, text="Go", params=params, stream=True).text.split("\n\n")
    assert lines[-2:] == ["data: [DONE]", ""]
    events = [json.loads(line.removeprefix("data: ")) for line in lines[:-2] if line[0] != ":"]
    assert all(whole["text"].startswith(event["text"]) for event in events)
    assert {event["meta_info"]["prompt_tokens"] for event in events} == {2}
    assert (len(events) > 5, events[-1]["text"]) == (True, whole["text"])
    assert events[-1]["meta_info"]["finish_reason"] == whole["meta_info"]["finish_reason"]


def test_the_client_can_flush_the_cache(server):
    backend = sgl.RuntimeEndpoint(f"{server.url}/sglang/{server.model}", api_key=server.key)
    assert backend.get_server_info()["served_model_name"] == server.model

    def cached():
        return generate(server, text="Remember me")["meta_info"]["cached_tokens"]

    eventually(cached, 30)  # each worker has a cache of its own
    eventually(lambda: backend.flush_cache() or not cached(), 30)


@pytest.mark.parametrize(
    ("body", "param"),
    [
        ({}, "text"),
        ({"text": "a", "input_ids": [1]}, "text"),
        ({"text": "<image><image>", "image_data": ["", ""]}, "image_data"),
        ({"text": "a", "params": {"stop_regex": "a+"}}, "sampling_params.stop_regex"),
        ({"text": "a", "params": {"json_schema": "{"}}, "sampling_params.json_schema"),
        ({"text": "a", "lora_path": "x"}, "lora_path"),
    ],
    ids=str,
)
def test_refusals(server, body, param):
    assert generate(server, 400, **body)["error"]["param"] == param
