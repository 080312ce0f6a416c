"""float16 can overflow in the head alone, which leaves most logits finite."""

import pytest

from radixq_worker.engine.protocol import NO_TOKEN, NOT_FINITE
from tests.support.engines import generate, make_engine, overlapped, random_tokens, request


def test_one_infinite_logit_ends_the_answer_with_an_error(tiny_model):
    engine = make_engine(tiny_model("llama"), dtype="float16")
    logits = engine.runner.model.logits

    def overflowing(hidden):
        result = logits(hidden)
        result[0, 100] = float("inf")
        return result

    engine.runner.model.logits = overflowing
    failed, neighbour = generate(engine, [request(random_tokens(9, i), 1) for i in range(2)])
    assert [(token.token_id, token.error) for token in failed.tokens] == [(NO_TOKEN, NOT_FINITE)]
    assert [token.error for token in neighbour.tokens] == [None]


@pytest.mark.parametrize("stops", [False, True])
def test_an_overflow_after_an_accepted_draft_spares_the_tokens_before_it(tiny_model, stops):
    folder = tiny_model("llama")
    engine = make_engine(folder, dtype="float16", speculate=str(folder), draft_tokens=3)
    [expected] = generate(engine, [request([20], 2)])
    logits = engine.runner.model.logits

    def overflowing_after_drafts(hidden):
        result = logits(hidden)
        result[1:, 100] = float("inf")
        return result

    engine.runner.model.logits = overflowing_after_drafts
    with overlapped():
        [result] = generate(engine, [request([20], 20, stop=expected.token_ids[1:] * stops)])
    assert result.token_ids[:2] == expected.token_ids
    assert [token.error for token in result.tokens[1:]] == ([None] if stops else [None, NOT_FINITE])
