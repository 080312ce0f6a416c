"""PDFs from the real SDKs to a worker's vision model."""

import base64

import anthropic
import openai
import pytest

from tests.support.pdfs import pdf, picture, text

pytestmark = pytest.mark.slow

REPORT = base64.b64encode(pdf(text("Total: 42"), text("Paid"))).decode()


def test_each_api_counts_and_streams_the_same_prompt(server):
    fields = {"file_data": f"data:application/pdf;base64,{REPORT}"}
    turn = [{"role": "user", "content": [{"type": "file", "file": fields}]}]
    tokens = server.chat(turn, max_tokens=1).usage.prompt_tokens

    request = {"model": server.model}
    request["input"] = [{"role": "user", "content": [{"type": "input_file", **fields}]}]
    assert server.client.responses.input_tokens.count(**request).input_tokens == tokens
    *_, last = server.client.responses.create(**request, max_output_tokens=16, stream=True)
    assert last.response.usage.input_tokens == tokens

    source = {"type": "base64", "media_type": "application/pdf", "data": REPORT}
    turn = [{"role": "user", "content": [{"type": "document", "source": source}]}]
    with anthropic.Anthropic(base_url=server.url, api_key="none") as client:
        counted = client.messages.count_tokens(model=server.model, messages=turn).input_tokens
        with client.messages.stream(model=server.model, messages=turn, max_tokens=1) as stream:
            usage = stream.get_final_message().usage
    assert counted == usage.input_tokens + usage.cache_read_input_tokens > 0


def test_a_scan_that_overflows_the_context_says_what_to_do(server):
    upload = server.client.files.create(
        file=("a.pdf", pdf(*[picture(50, 50)] * 24)), purpose="user_data"
    )
    turn = [{"role": "user", "content": [{"type": "file", "file": {"file_id": upload.id}}]}]
    with pytest.raises(openai.BadRequestError, match="Send fewer images or PDF pages"):
        server.chat(turn, max_tokens=1)
