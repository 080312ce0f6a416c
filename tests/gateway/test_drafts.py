"""What a dialect passes on from a request's body."""

import json

import pytest

from radixq_gateway.dialects.chat import ChatRequest
from radixq_gateway.dialects.responses import ResponsesRequest
from radixq_shared.settings import Intake


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        (ChatRequest, {"messages": [{"role": "user", "content": "Hi"}]}),
        (ResponsesRequest, {"input": "Hi"}),
    ],
)
def test_template_variables_reach_the_job(kind, body):
    variables = {"enable_thinking": False, "persona": ["é"]}
    request = kind.model_validate({"model": "m", "chat_template_kwargs": variables, **body})
    [prompt] = request.draft(Intake()).build(iter(())).prompts
    assert json.loads(prompt.template_variables) == variables
