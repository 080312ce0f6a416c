"""/v1/completions through the `openai` SDK."""

import openai
import pytest
import torch
from openai.types import Completion

from tests.support.tiny_models import EOS


def expected(reference, prompt):
    inputs = reference.tokenizer(prompt, return_tensors="pt")
    tokens = reference.generate(inputs, 12, eos_token_id=None)
    return reference.tokenizer.decode(tokens, skip_special_tokens=True)


def test_every_form_of_prompt(server, reference):
    texts = ["Once upon a time", "<|im_start|>raw"]
    ids = reference.tokenizer(texts).input_ids
    first, second = (expected(reference, text) for text in texts)
    for prompt in (texts[0], ids[0]):
        assert [choice.text for choice in server.complete(prompt).choices] == [first]
    for prompts in (texts, ids):
        answer = server.complete(prompts, n=2)
        Completion.model_validate(answer.to_dict())
        assert [(c.index, c.text) for c in answer.choices] == [
            *enumerate([first, first, second, second])
        ]
        assert answer.usage.prompt_tokens == len(ids[0]) + len(ids[1])


def test_a_stream_with_logprobs_equals_the_whole(server, token_of):
    bias = {token_of(byte): 100 for byte in b"xyz"}
    options = {"logprobs": 2, "logit_bias": bias, "temperature": 2, "seed": 3}
    whole = server.complete("Go", **options).choices[0]
    parts = [chunk.choices[0] for chunk in server.complete("Go", stream=True, **options)]
    assert "".join(part.text for part in parts) == whole.text == "".join(whole.logprobs.tokens)
    assert [at for part in parts for at in part.logprobs.text_offset] == list(range(12))
    assert [part.finish_reason for part in parts] == [None] * (len(parts) - 1) + ["length"]
    scores = whole.logprobs
    for token, score, top in zip(
        *[scores.tokens, scores.token_logprobs, scores.top_logprobs], strict=True
    ):
        assert top[token] == score


def test_echo_scores_every_form_of_prompt_as_transformers_does(server, reference):
    texts = ["Il était the 中 end", "<|im_start|>raw"]
    ids = reference.tokenizer(texts).input_ids
    for prompt, count in ((texts[0], 1), (ids[0], 1), (texts, 2), (ids, 2)):
        answer = server.complete(prompt, echo=True, logprobs=1, max_tokens=0)
        assert (len(answer.choices), answer.usage.completion_tokens) == (count, 0)
        for choice, text, tokens in zip(answer.choices, texts, ids, strict=False):
            first, *scores = choice.logprobs.token_logprobs
            assert (choice.text, choice.finish_reason, first) == (text, "length", None)
            wanted = reference.logprobs(tokens[:1], tokens[1:])[range(len(scores)), tokens[1:]]
            torch.testing.assert_close(torch.tensor(scores), wanted, atol=1e-4, rtol=0)


@pytest.mark.parametrize("max_tokens", [0, 3])
def test_an_echo_streams_once_and_offsets_run_on(server, token_of, max_tokens):
    options = {"echo": True, "logprobs": 0, "logit_bias": {token_of(ord("x")): 100}}
    whole = server.complete("in the", max_tokens=max_tokens, **options).choices[0]
    assert whole.text == "in the" + "x" * max_tokens
    assert whole.logprobs.text_offset == [0, 2, *range(6, 6 + max_tokens)]
    chunks = server.complete("in the", max_tokens=max_tokens, stream=True, **options)
    parts = [chunk.choices[0] for chunk in chunks]
    assert "".join(part.text for part in parts) == whole.text
    assert [token for part in parts for token in part.logprobs.tokens] == whole.logprobs.tokens


def test_after_an_echo_a_stop_token_has_its_entry(server):
    """lm-evaluation-harness asks for one token, and drops the last entry unseen."""
    ending = {"ignore_eos": False, "logit_bias": {EOS: 100}, "max_tokens": 1}
    choice = server.complete("Go", echo=True, logprobs=1, **ending).choices[0]
    assert (choice.text, choice.logprobs.tokens) == ("Go", ["G", "o", "<|im_end|>"])


def test_limits_of_scoring(server):
    scoring = {"echo": True, "logprobs": 20, "max_tokens": 0}
    assert len(server.complete([20] * 2048, **scoring).choices[0].logprobs.tokens) == 2048
    for prompt, options, param in (
        ([20] * 2049, scoring, "prompt"),
        ([20] * 2048, scoring | {"n": 100}, "logprobs"),
        ("Go", {"max_tokens": 0}, "max_tokens"),
    ):
        with pytest.raises(openai.BadRequestError) as refusal:
            server.complete(prompt, **options)
        assert refusal.value.param == param


def test_the_default_is_sixteen_tokens(server):
    assert server.complete("Go", max_tokens=None).usage.completion_tokens == 16


@pytest.mark.parametrize(
    "prompt", ["", [], [[]], [10**6], [-1], [1, "a"], [1.5], {}, ["ok", ""]], ids=str
)
def test_bad_prompts(server, prompt):
    with pytest.raises(openai.BadRequestError) as refusal:
        server.complete(prompt)
    assert refusal.value.param == "prompt"
