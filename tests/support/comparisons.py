"""Comparing an engine's logprobs with a reference's."""

from functools import cache

import pytest

from tests.support.engines import Reference, request
from tests.support.plain_models import PLAIN_MODELS
from tests.support.tiny_models import VOCAB_SIZE

TOLERANCE = 1e-4


def scored(prompt, max_tokens=8, **options):
    return request(prompt, max_tokens, top_logprobs=VOCAB_SIZE, **options)


def worst_error(reference, requests, results):
    return max(
        (result.logprobs - reference.logprobs(each.token_ids, result.token_ids)).abs().max()
        for each, result in zip(requests, results, strict=True)
    )


@pytest.fixture(scope="session")
def decoder_family(tiny_model, tmp_path_factory):
    """A function from a name in CONFIGS or PLAIN_MODELS to a folder and its reference's class."""

    @cache
    def get(name):
        if plain := PLAIN_MODELS.get(name):
            return plain.save(tmp_path_factory.mktemp(name)), plain
        return tiny_model(name), Reference

    return get
