"""What a dialect passes on from a request's body, and how errors name its fields."""

import json

import pytest

from radixq_gateway.dialects.anthropic.messages import MessagesRequest
from radixq_gateway.dialects.openai.chat import ChatRequest
from radixq_gateway.dialects.openai.embeddings import ClassificationRequest, EmbeddingRequest
from radixq_gateway.dialects.openai.responses.request import ResponsesRequest
from radixq_gateway.dialects.registry import DIALECTS
from radixq_shared.errors import RequestError
from radixq_shared.jobs import Failure, TokenPrompt


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        (ChatRequest, {"messages": [{"role": "user", "content": "Hi"}]}),
        (ResponsesRequest, {"input": "Hi"}),
        (MessagesRequest, {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}),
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


@pytest.mark.parametrize(
    ("path", "stored", "shown"),
    [
        ("/v1/chat/completions", "prompts[0]", "messages"),
        ("/v1/chat/completions", "template_variables", "chat_template_kwargs"),
        ("/v1/responses", "prompts", "input"),
        ("/v1/completions", "prompts[3]", "prompt"),
        ("/v1/completions", "top_logprobs", "logprobs"),
        ("/v1/embeddings", "prompts[3]", "input[3]"),
        ("/v1/messages", "prompts[0]", "messages"),
        ("/v1/messages", "stop", "stop_sequences"),
        ("/generate", "prompts[0]", "text"),
        ("/generate", "top_logprobs", "top_logprobs_num"),
        ("/generate", "min_tokens", "sampling_params.min_new_tokens"),
        # Earlier releases stored the request's own names.
        ("/v1/responses", "messages", "messages"),
        ("/v1/embeddings", "input[3]", "input[3]"),
    ],
)
def test_a_stored_failure_is_shown_with_the_requests_name(path, stored, shown):
    def failure(param):
        return Failure(400, "invalid_value", f"`{param}` is wrong.", param)

    assert DIALECTS.endpoints[path].rename_param(failure(stored)) == failure(shown)
