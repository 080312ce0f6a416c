"""Tokens that are not streamed reach the service in batches."""

from hypothesis import given, settings
from hypothesis import strategies as st

from radixq_shared.jobs import Sampling
from radixq_worker.engine.output_buffer import OutputBuffer
from radixq_worker.engine.protocol import FLUSH_SECONDS, BufferedTokens, Request, StepOutput, Token

STREAMED, BUFFERED = 0, 1


def buffer_after_first_tokens():
    buffer = OutputBuffer()
    for id in (STREAMED, BUFFERED):
        asked = {"token_ids": [1], "max_tokens": 99, "sampling": Sampling()}
        buffer.add(Request(first_id=id, streams_tokens=id == STREAMED, **asked))
    first = [Token(STREAMED, 5, 0), Token(BUFFERED, 5, 0)]
    assert buffer.push(first, 0, 0, now=0).tokens == first
    return buffer


def test_a_buffered_sequence_is_reported_at_intervals_and_when_it_ends():
    buffer, last = buffer_after_first_tokens(), Token(BUFFERED, 9, 0, "stop")
    assert buffer.push([Token(BUFFERED, 6, 0)], 0, 0, 0.01) is None
    due = buffer.push([Token(BUFFERED, 7, 0)], 3, 0, FLUSH_SECONDS)
    assert due == StepOutput([BufferedTokens(BUFFERED, [6, 7])], 3)
    assert buffer.push([Token(BUFFERED, 8, 0)], 0, 0, FLUSH_SECONDS) is None
    assert buffer.push([last], 0, 0, FLUSH_SECONDS).tokens == [BufferedTokens(BUFFERED, [8]), last]


def test_preemptions_and_signs_of_life_are_not_buffered():
    buffer = buffer_after_first_tokens()
    assert buffer.push([], 0, 2, 0.01) == StepOutput([], 0, 2)
    assert buffer.push([], 0, 0, FLUSH_SECONDS) == StepOutput([], 0)


def test_an_aborted_sequence_gives_up_its_tokens_at_once():
    buffer = buffer_after_first_tokens()
    assert buffer.push([Token(BUFFERED, 8, 0)], 0, 0, 0.01) is None
    buffer.abort([BUFFERED])
    assert buffer.push([], 0, 0, 0.02) == StepOutput(
        [BufferedTokens(BUFFERED, [8], is_last=True)], 0
    )
    assert buffer.push([], 0, 0, 0.03) == StepOutput([], 0)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(0, FLUSH_SECONDS), min_size=1, max_size=30))
def test_every_token_comes_once_and_in_order_and_a_streamed_one_at_once(step_seconds):
    buffer, now, heard = buffer_after_first_tokens(), 0, []
    for step, seconds in enumerate(step_seconds, start=1):
        now += seconds
        ending = "length" if step == len(step_seconds) else None
        tokens = [Token(id, step, 0, ending) for id in (STREAMED, BUFFERED)]
        streamed, *others = buffer.push(tokens, 0, 0, now).tokens
        assert streamed == tokens[0]
        for each in others:
            heard += each.token_ids if isinstance(each, BufferedTokens) else [each.token_id]
    assert heard == list(range(1, len(step_seconds) + 1))
