"""Each choice repeats an echoed prompt, so a short request could have a huge result."""

from types import SimpleNamespace

import pytest

from radixq_shared.errors import RequestError
from radixq_shared.jobs import EchoRequest, JobRequest, Sampling
from radixq_worker.inputs.engine_request import limit_scores


def check(length, echo):
    request = SimpleNamespace(token_ids=[1] * length, scores_from=None)
    limit_scores(JobRequest([], Sampling(n=100), echo=echo), [request, request])


def test_at_the_limit_and_past_it():
    check(25_000, EchoRequest(text=True))
    check(25_001, None)
    with pytest.raises(RequestError, match="would repeat 5000200 tokens"):
        check(25_001, EchoRequest(text=True))
