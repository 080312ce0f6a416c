"""What a worker sends again when a plain stream's gateway has missed some tokens."""

import math

from radixq_shared.deltas import CallDelta, Delta, Logprobs, Raw
from radixq_shared.jobs import Candidate, TokenLogprobs
from radixq_shared.messages import Events, Progress, encode
from radixq_worker.service.attempts.sent_deltas import SentDeltas


def message(deltas):
    return encode(Events([Progress("job", 1, delta) for delta in deltas]))


def test_each_choice_is_sent_again_from_its_own_offset():
    entry = TokenLogprobs(Candidate(b"\xff", -0.1), [Candidate(b"a", -math.inf)], 3, [7, 8])
    raw = Raw("stop", Logprobs(-0.1, [8], [-math.inf]))
    deltas = [
        Delta(0, 0, [5], "a"),
        Delta(1, 0, [6], "", reasoning="b"),
        Delta(0, 1, [7], "", [entry], "stop", raw),
        Delta(1, 1, [9], "", calls=[CallDelta(0, "{", "call_1", "f", 0)]),
    ]
    sent = SentDeltas()
    for delta in deltas:
        sent.add(delta)
    assert message(sent.since({0: 1})) == message(deltas[1:])
    assert message(sent.since({0: 2, 1: 1})) == message(deltas[3:])
