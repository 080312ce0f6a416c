"""Whatever happens to events, a client gets the stored text or an error."""

import pytest

from radixq_gateway.jobs.feed import MAX_UNREAD_DELTAS, Feed
from radixq_gateway.jobs.relay import Relay
from radixq_shared.deltas import Delta
from radixq_shared.errors import RequestError
from radixq_shared.jobs import Choice, Outcome, Status
from radixq_shared.messages import Progress, Resumed, Resuming


def progress(relay, attempt, offset, text):
    relay.on_progress(Progress("job", attempt, Delta(0, offset, [ord(text)], text)))


def relayed(*events):
    feed = Feed("job")
    relay = Relay(feed)
    for event in events:
        progress(relay, *event)
    return feed, relay


def outcome(text):
    return Outcome(Status.COMPLETED, [Choice(text, [*map(ord, text)], None, "stop")])


@pytest.mark.parametrize(
    ("events", "pieces"),
    [
        ([(1, 0, "a"), (1, 1, "b"), (1, 2, "c")], ["a", "b", "c", ""]),
        ([(1, 0, "a"), (1, 2, "c")], ["a", "bc"]),
        ([(1, 1, "b")], ["abc"]),
        ([(1, 0, "a"), (2, 0, "a"), (2, 1, "b")], ["a", "bc"]),
    ],
    ids=["whole", "a gap", "the first is lost", "a second attempt"],
)
async def test_the_outcome_supplies_what_events_did_not(events, pieces):
    feed, _ = relayed(*events)
    feed.end(outcome("abc"))
    feed.end(outcome("abc"))
    deltas = await feed.next_deltas()
    assert [delta.text for delta in deltas] == pieces
    assert [delta.finish_reason for delta in deltas] == [None] * (len(pieces) - 1) + ["stop"]
    assert await feed.next_deltas() == []


async def test_two_texts_are_never_spliced():
    feed, _ = relayed((1, 0, "a"), (2, 0, "x"), (2, 1, "y"))
    feed.end(outcome("xyz"))
    assert [delta.text for delta in await feed.next_deltas()] == ["a"]
    with pytest.raises(RequestError, match="could continue the answer"):
        await feed.next_deltas()


@pytest.mark.parametrize(("position", "live"), [(2, "abc"), (0, "ab")], ids=["with", "without"])
async def test_a_later_attempt_is_heard_only_if_it_took_the_checkpoint(position, live):
    feed, relay = relayed((1, 0, "a"), (1, 1, "b"))
    assert [delta.text for delta in relay.on_resuming(Resuming("job", 2))] == ["a", "b"]
    progress(relay, 1, 2, "x")  # the old owner wakes up
    assert relay.on_resuming(Resuming("job", 1)) is None
    relay.on_resumed(Resumed("job", 2, position))
    progress(relay, 2, 2, "c")
    assert "".join(delta.text for delta in await feed.next_deltas()) == live


def test_a_gap_is_asked_for_and_a_repeat_is_not():
    assert relayed((1, 0, "a"), (1, 2, "c"))[1].take_gap().offsets == {0: 1}
    assert relayed((1, 0, "a"), (1, 1, "b"), (1, 1, "b"))[1].take_gap() is None


async def test_a_reader_who_stalled_is_caught_up_only_once_it_reads():
    feed, relay = relayed(*((1, offset, "a") for offset in range(MAX_UNREAD_DELTAS + 1)))
    while (gap := relay.take_gap()) is None:
        read = await feed.next_deltas()
    assert read[-1].offset > MAX_UNREAD_DELTAS / 2
    assert (gap.offsets, relay.take_gap()) == ({0: MAX_UNREAD_DELTAS}, None)


async def test_little_is_kept_for_a_reader_who_has_stalled():
    text = "a" * (3 * MAX_UNREAD_DELTAS)
    feed, relay = relayed(*((1, offset, "a") for offset in range(len(text))))
    assert len(relay.on_resuming(Resuming("job", 2))) == MAX_UNREAD_DELTAS
    received = []
    while feed.is_behind:
        received += await feed.next_deltas()
    assert received
    feed.end(outcome(text))
    while deltas := await feed.next_deltas():
        received += deltas
    assert "".join(delta.text for delta in received) == text
