"""Stored conversations: the requests of their routes, and the items that they hold."""

from collections.abc import Callable, Iterable
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from radixq_gateway.dialects.openai.conversation import check_message_counts
from radixq_gateway.dialects.openai.parameters import Metadata
from radixq_gateway.dialects.openai.responses.input import (
    CompactionTrigger,
    Input,
    Located,
    stored_item,
)
from radixq_gateway.dialects.openai.responses.items import ID_PREFIXES
from radixq_gateway.dialects.openai.responses.output_items import output_items
from radixq_gateway.dialects.openai.responses.references import ITEM_ID
from radixq_gateway.translation.archive import Archive
from radixq_gateway.translation.draft import Json
from radixq_gateway.translation.models import RequestModel
from radixq_shared.errors import RequestError, refuse
from radixq_shared.ids import is_id, new_id
from radixq_shared.jobs import Outcome
from radixq_shared.settings import RequestLimits


def _as_object(conversation: Any) -> Any:
    return {"id": conversation} if isinstance(conversation, str) else conversation


class ConversationId(RequestModel):
    ECHOED = {"object", "created_at", "metadata"}

    id: Annotated[str, Field(max_length=200)]

    def checked(self) -> str:
        if not is_id(self.id):
            raise _not_stored(self.id)
        return self.id

    def read(self, archive: Archive) -> list[Located]:
        if (items := archive.conversation(self.id)) is None:
            raise _not_stored(self.id)
        return [(f"conversation[{item['id']}]", stored_item(item)) for item in items]


ConversationParam = Annotated[
    ConversationId, BeforeValidator(_as_object, json_schema_input_type=str | ConversationId)
]


class NewItems(RequestModel):
    items: Input

    @classmethod
    def check_lengths(cls, body: Json, limits: RequestLimits) -> None:
        check_message_counts(body, "items", limits)


class NewConversation(NewItems):
    items: Input = []
    metadata: Metadata = Field(default_factory=dict)
    safety_identifier: str = ""  # names the end user


class ConversationChanges(RequestModel):
    metadata: Metadata = Field(default_factory=dict)


def items_to_store(items: Iterable[Located], make_id: Callable[[str], str] = new_id) -> list[Json]:
    """An item keeps an id that this server gave it, so that it is not added twice."""
    stored = []
    for param, item in items:
        if isinstance(item, CompactionTrigger):
            refuse(param, "cannot be added to a conversation")
        listed = item.listed()
        has_our_id = item.id and ITEM_ID.fullmatch(item.id)
        id = item.id if has_our_id else make_id(ID_PREFIXES[listed["type"]])
        stored.append({"id": id, **listed, "status": "completed"})
    return stored


def reply_items(response_id: str, options: Json, outcome: Outcome) -> list[Json]:
    """Without logprobs, which every later response would have to read."""
    return output_items(response_id, options, outcome.without_logprobs())


def _not_stored(id: str) -> RequestError:
    message = f"The conversation {id!r} is not stored."
    return RequestError(message, code="conversation_not_found", status=404, param="conversation")
