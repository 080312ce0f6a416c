"""float16 can overflow in the head alone, which leaves most logits finite."""

from radixq_worker.engine.protocol import NO_TOKEN, NOT_FINITE
from tests.support.engines import generate, make_engine, random_tokens, request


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
