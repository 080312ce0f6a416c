"""Whatever happens to events, a client gets the stored text or an error."""

import pytest

from radixq_gateway.jobs.attachment import MAX_UNREAD_DELTAS, Attachment
from radixq_shared.deltas import Delta
from radixq_shared.errors import RequestError
from radixq_shared.jobs import Choice, Outcome, Status
from radixq_shared.messages import Progress, Resumed, Resuming
from radixq_shared.pools import Needs


def attached(*events):
    attachment = Attachment("job", "m", Needs())
    for attempt, offset, text in events:
        attachment.on_progress(Progress("job", attempt, Delta(0, offset, [ord(text)], text)))
    return attachment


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
    attachment = attached(*events)
    attachment.on_outcome(outcome("abc"))
    attachment.on_outcome(outcome("abc"))
    deltas = await attachment.next_deltas()
    assert [delta.text for delta in deltas] == pieces
    assert [delta.finish_reason for delta in deltas] == [None] * (len(pieces) - 1) + ["stop"]
    assert await attachment.next_deltas() == []


async def test_two_texts_are_never_spliced():
    attachment = attached((1, 0, "a"), (2, 0, "x"), (2, 1, "y"))
    attachment.on_outcome(outcome("xyz"))
    assert [delta.text for delta in await attachment.next_deltas()] == ["a"]
    with pytest.raises(RequestError, match="could continue the answer"):
        await attachment.next_deltas()


def progress(attachment, attempt, offset, text):
    attachment.on_progress(Progress("job", attempt, Delta(0, offset, [ord(text)], text)))


@pytest.mark.parametrize(("position", "live"), [(2, "abc"), (0, "ab")], ids=["with", "without"])
async def test_a_later_attempt_is_heard_only_if_it_took_the_checkpoint(position, live):
    attachment = attached((1, 0, "a"), (1, 1, "b"))
    assert [delta.text for delta in attachment.on_resuming(Resuming("job", 2))] == ["a", "b"]
    progress(attachment, 1, 2, "x")  # the old owner wakes up
    assert attachment.on_resuming(Resuming("job", 1)) is None
    attachment.on_resumed(Resumed("job", 2, position))
    progress(attachment, 2, 2, "c")
    assert "".join(delta.text for delta in await attachment.next_deltas()) == live


def test_a_gap_is_asked_for_and_a_repeat_is_not():
    assert attached((1, 0, "a"), (1, 2, "c")).take_gap().offsets == {0: 1}
    assert attached((1, 0, "a"), (1, 1, "b"), (1, 1, "b")).take_gap() is None


async def test_a_reader_who_stalled_is_caught_up_only_once_it_reads():
    attachment = attached(*((1, offset, "a") for offset in range(MAX_UNREAD_DELTAS + 1)))
    while (gap := attachment.take_gap()) is None:
        read = await attachment.next_deltas()
    assert read[-1].offset > MAX_UNREAD_DELTAS / 2
    assert (gap.offsets, attachment.take_gap()) == ({0: MAX_UNREAD_DELTAS}, None)


async def test_little_is_kept_for_a_reader_who_has_stalled():
    text = "a" * (3 * MAX_UNREAD_DELTAS)
    attachment = attached(*((1, offset, "a") for offset in range(len(text))))
    assert len(attachment.on_resuming(Resuming("job", 2))) == MAX_UNREAD_DELTAS
    received = []
    while not attachment.wants_outcome:
        received += await attachment.next_deltas()
    assert received
    attachment.on_outcome(outcome(text))
    while deltas := await attachment.next_deltas():
        received += deltas
    assert "".join(delta.text for delta in received) == text
