"""/v1/completions through the `openai` SDK."""

import openai
import pytest
from openai.types import Completion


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


def test_the_default_is_sixteen_tokens(server):
    assert server.complete("Go", max_tokens=None).usage.completion_tokens == 16


@pytest.mark.parametrize(
    "prompt", ["", [], [[]], [10**6], [-1], [1, "a"], [1.5], {}, ["ok", ""]], ids=str
)
def test_bad_prompts(server, prompt):
    with pytest.raises(openai.BadRequestError) as refusal:
        server.complete(prompt)
    assert refusal.value.param == "prompt"
