"""What a dialect passes on from a request's body."""

import json

import pytest

from radixq_gateway.dialects.openai.chat import ChatRequest
from radixq_gateway.dialects.openai.embeddings import ClassificationRequest, EmbeddingRequest
from radixq_gateway.dialects.openai.responses.request import ResponsesRequest
from radixq_shared.errors import RequestError
from radixq_shared.jobs import TokenPrompt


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
    [prompt] = request.draft().prompts
    assert json.loads(prompt.template_variables) == variables


@pytest.mark.parametrize("ids", [[9906, 1917], [[9906, 1917]]])
def test_an_embeddings_token_ids_must_be_declared_the_models(ids):
    def prompts(kind, **fields):
        return kind(model="m", input=ids, **fields).draft().prompts

    with pytest.raises(RequestError, match=r"OpenAI's tokenizer.*check_embedding_ctx_length=False"):
        prompts(EmbeddingRequest)
    assert prompts(EmbeddingRequest, model_token_ids=True) == [TokenPrompt([9906, 1917])]
    assert prompts(ClassificationRequest) == [TokenPrompt([9906, 1917])]
