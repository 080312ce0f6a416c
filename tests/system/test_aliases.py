"""A server that is started with vLLM's flags answers to its aliases, in every dialect."""

import pytest

from tests.support.deployments import embedded

HELLO = [{"role": "user", "content": "Hello"}]
REQUESTS = {
    "/v1/chat/completions": {"messages": HELLO, "max_tokens": 1},
    "/v1/messages": {"messages": HELLO, "max_tokens": 1},
    "/v1/messages/count_tokens": {"messages": HELLO},
    "/tokenize": {"messages": HELLO},
    "/generate": {"text": "Hello", "sampling_params": {"max_new_tokens": 1}},
}


@pytest.mark.long
def test_aliases(tiny_model, tmp_path):
    flags = ["--served_model_name", "b", "a", "--max-model-len", "0.5k"]
    with embedded(tiny_model("llama"), tmp_path, *flags) as server:
        listed = [(model.id, model.max_model_len) for model in server.client.models.list()]
        assert listed == [("tiny", 500), ("b", 500), ("a", 500)]
        for path, fields in REQUESTS.items():
            answer = server.http.post(path, json={"model": "a", **fields}).raise_for_status()
            assert answer.json().get("model", "tiny") == "tiny"
