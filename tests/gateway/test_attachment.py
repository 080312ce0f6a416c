"""Whatever happens to events, a client gets the stored text or an error."""

import pytest

from radixq_gateway.attachment import Attachment
from radixq_shared.errors import RequestError
from radixq_shared.jobs import Choice, Outcome, Status
from radixq_shared.messages import Delta, Progress


def attached(*events):
    attachment = Attachment("job", "m")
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
    with pytest.raises(RequestError, match="different answer"):
        await attachment.next_deltas()
