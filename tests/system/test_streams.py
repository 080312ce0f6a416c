"""Streams through the `openai` SDK, and clients that leave."""

import openai
import pytest
from openai.types.chat import ChatCompletionChunk

from tests.support.servers import eventually


def joined(chunks):
    return "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)


def logprobs_of(chunks):
    choices = [choice for chunk in chunks for choice in chunk.choices if choice.logprobs]
    return [entry for choice in choices for entry in choice.logprobs.content]


@pytest.fixture
def only(token_of):
    """Options under which the model writes nothing but these bytes, in a seeded random order."""
    return lambda data, **more: {
        "logit_bias": {token_of(byte): 100 for byte in data},
        "temperature": 2,
        "seed": 1,
        **more,
    }


@pytest.mark.parametrize("character", ["😀", "中"])
def test_characters_split_across_tokens(server, only, character):
    options = only(character.encode(), max_tokens=600, logprobs=True)
    whole, chunks = server.chat(**options).choices[0], list(server.chat(**options, stream=True))
    # The bytes come in any order, and some orders spell this character or one like it.
    whole_ones = set(whole.message.content) - {"\ufffd"}
    assert len(character.encode()) in {len(each.encode()) for each in whole_ones}
    assert joined(chunks) == whole.message.content
    spelled = b"".join(bytes(entry.bytes) for entry in logprobs_of(chunks))
    assert spelled.decode(errors="replace") == whole.message.content
    assert len(chunks) > 100


def test_a_stop_string_that_spans_tokens(server, only):
    options = only(b"xyz", max_tokens=400, logprobs=True)
    free, stop = server.chat(**options).choices[0].message.content, "xyzx"
    before = free[: free.index(stop)]
    assert "xy" in before  # a false start, which must be released
    chunks = list(server.chat(**options, stop=[stop, "never"], stream=True))
    assert joined(chunks) == before == "".join(entry.token for entry in logprobs_of(chunks))
    assert chunks[-1].choices[0].finish_reason == "stop"


def test_a_false_start_at_the_very_end_is_released(server, only):
    assert joined(server.chat(**only(b"x", max_tokens=3), stop="xxxx", stream=True)) == "xxx"


def test_three_choices_with_usage(server, only):
    options = only(b"xyz", max_tokens=60, n=3, stop="xyz", stream_options={"include_usage": True})
    *chunks, last = server.chat(**options, stream=True)
    stored = server.client.chat.completions.retrieve(last.id)
    assert last.choices == []
    assert last.usage == stored.usage
    for chunk in chunks:
        ChatCompletionChunk.model_validate(chunk.to_dict())
        assert (chunk.id, chunk.created, chunk.usage) == (stored.id, stored.created, None)
    for choice in stored.choices:
        own = [chunk for chunk in chunks if chunk.choices[0].index == choice.index]
        roles = [chunk.choices[0].delta.role for chunk in own]
        reasons = [chunk.choices[0].finish_reason for chunk in own]
        assert roles == ["assistant"] + [None] * (len(own) - 1)
        assert reasons == [None] * (len(own) - 1) + [choice.finish_reason]
        assert joined(own) == choice.message.content
    assert len({choice.message.content for choice in stored.choices}) == 3


def test_continuous_usage_counts_up_to_the_total(server, only):
    counted = {"include_usage": True, "continuous_usage_stats": True}
    *chunks, last = server.chat(**only(b"x", max_tokens=4), stream_options=counted, stream=True)
    with_text = [chunk for chunk in chunks if chunk.choices[0].delta.content]
    assert [chunk.usage.completion_tokens for chunk in with_text] == [1, 2, 3, 4]
    assert {chunk.usage.prompt_tokens for chunk in chunks} == {last.usage.prompt_tokens}
    assert chunks[-1].usage == last.usage


def test_the_sdks_stream_helper(server, only):
    messages = [{"role": "user", "content": "Hello"}]
    options = only(b"xyz", model=server.model, messages=messages, stop="zyx")
    with server.client.chat.completions.stream(**options) as stream:
        text = stream.get_final_completion().choices[0].message.content
    assert text == server.client.chat.completions.create(**options).choices[0].message.content


def test_a_refusal_by_the_worker_is_a_real_400(server):
    with pytest.raises(openai.BadRequestError) as refusal:
        server.chat("x" * 3000, stream=True)
    assert refusal.value.code == "context_length_exceeded"


@pytest.mark.parametrize("stream", [True, False])
def test_a_disconnect_cancels_the_work(server, stream):
    options = {"max_tokens": 2000, "n": 128}
    if stream:
        with server.chat(**options, stream=True) as chunks:
            job_id = next(chunks).id
    else:
        with pytest.raises(openai.APITimeoutError):
            server.chat(**options, timeout=1)
        job_id = server.sql("SELECT id FROM request_log ORDER BY created_at DESC")[0].id
    row = server.ended(job_id)
    assert row.status == "cancelled"
    assert 0 < row.completion_tokens < 128 * 1000

    # A heartbeat from after the cancellation, not one from before the job began.
    query = """SELECT running, kv_used FROM workers, jobs WHERE jobs.id = :id
               AND workers.id = jobs.worker AND last_seen > finished_at"""
    eventually(lambda: server.sql(query, id=job_id) == [(0, 0)], 5)
