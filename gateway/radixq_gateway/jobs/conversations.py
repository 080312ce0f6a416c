"""A job that takes its history from a stored conversation, and adds a turn to it."""

from dataclasses import replace

from msgspec import structs
from sqlalchemy import Connection

from radixq_gateway.jobs.continuation import sharing
from radixq_gateway.jobs.shortening import shortened
from radixq_gateway.translation.draft import ChatDraft, ConversationTurn, Draft
from radixq_gateway.translation.endpoint import Endpoint
from radixq_shared.ids import new_id
from radixq_shared.jobs import Message
from radixq_shared.settings import RequestLimits
from radixq_shared.store import Store
from radixq_shared.store.conversations import pending
from radixq_shared.store.conversations.pending import PendingTurn
from radixq_shared.store.jobs import turns
from radixq_shared.store.jobs.lifecycle import NewJob
from radixq_shared.store.jobs.requests import History
from radixq_shared.store.jobs.turns import Turn
from radixq_shared.truncation import drops_turns


async def settle(store: Store, conversation_id: str, endpoint: Endpoint) -> None:
    """Add the turns that have completed. Whatever reads or adds items must do this first."""
    assert endpoint.reply_items
    while not await store.read(pending.is_settled, conversation_id):
        await store.write(pending.settle_some, conversation_id, endpoint.reply_items)


def shorten(draft: Draft, limits: RequestLimits) -> Draft:
    """Before any image is fetched. The conversation itself keeps every item."""
    if not (draft.turn and drops_turns(draft.truncation)):
        return draft
    [chat] = draft.prompts
    assert isinstance(chat, ChatDraft)
    messages, history = shortened(chat.messages, draft.turn.history, limits, {})
    prompts = [structs.replace(chat, messages=messages)]
    return replace(draft, prompts=prompts, turn=replace(draft.turn, history=history))


def join(connection: Connection, job: NewJob, turn: ConversationTurn) -> NewJob:
    """The job with its turn, and with as much history as it shares with the job before it."""
    job = structs.replace(job, turn=PendingTurn(turn.conversation_id, turn.items, turn.options))
    start, length = turn.history.start, len(turn.history)
    if not length:
        return job
    path = turns.latest_path(connection, turn.conversation_id)
    last_turn = _last_turn(path, job.request.chat.messages[start : start + length])
    return sharing(connection, job, History(last_turn, start, length))


def _last_turn(path: list[Turn], history: list[Message]) -> Turn:
    """A history leaves the path where the conversation has grown, or has lost an item."""
    parent_id, start = None, 0
    for turn in path:
        end = start + len(turn.messages)
        if history[start:end] != turn.messages:
            break
        if end == len(history):
            return turn
        parent_id, start = turn.id, end
    return Turn(new_id("turn_"), parent_id, history[start:])
