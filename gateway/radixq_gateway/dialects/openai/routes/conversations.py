"""OpenAI's Conversations, and their items."""

import hashlib
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from itertools import count

import msgspec
from fastapi import APIRouter, Request, Response
from sqlalchemy import Connection

from radixq_gateway.auth.keyring import Role
from radixq_gateway.auth.permissions import Access
from radixq_gateway.dialects.openai.responses import schemas
from radixq_gateway.dialects.openai.responses.conversations import (
    ConversationChanges,
    NewConversation,
    NewItems,
    items_to_store,
)
from radixq_gateway.dialects.openai.responses.input import Located, ignored_in
from radixq_gateway.dialects.openai.responses.messages import to_messages
from radixq_gateway.dialects.openai.responses.references import ITEM_ID, dereferenced
from radixq_gateway.dialects.openai.responses.request import RESPONSES
from radixq_gateway.http.ignored_fields import report_ignored
from radixq_gateway.http.operation import Operation
from radixq_gateway.http.responses import JsonResponse
from radixq_gateway.jobs.archive import StoredArchive
from radixq_gateway.jobs.conversations import settle
from radixq_gateway.jobs.idempotency import read_idempotency
from radixq_gateway.jobs.results import seconds
from radixq_gateway.routes.context import caller_of, find, gateway_of, not_found
from radixq_gateway.routes.pagination import Limit, Name, Order, page_response
from radixq_gateway.routes.schemas import Deleted, Page
from radixq_gateway.translation.draft import Json
from radixq_shared.ids import id_from_digest, new_id
from radixq_shared.store.conversations import conversations, items
from radixq_shared.store.conversations.conversations import Conversation
from radixq_shared.store.sql.paging import Window

router = APIRouter(prefix="/v1/conversations")

_INCLUDE = ["include", "include[]"]  # an item comes with all that it has
_ITEMS = Page[schemas.ConversationItem]


@router.post("")
@Operation(Access.CLIENT, takes=NewConversation, returns=schemas.Conversation)
async def create_conversation(request: Request) -> Response:
    gateway, tenant = gateway_of(request), caller_of(request).tenant
    body = await gateway.bodies.read(request, NewConversation)
    # Anonymous callers share their idempotency keys, and this id lets its holder read all to come.
    is_anonymous = caller_of(request).role == Role.ANONYMOUS
    make_id = new_id if is_anonymous else await _id_maker(request, body)
    id, first_items = make_id("conv_"), await _items_of(request, body, make_id)

    def create(connection: Connection) -> None:
        if conversations.create(connection, id, tenant, body.metadata):
            items.append(connection, id, first_items)

    async with _storing(request, first_items):
        await gateway.store.add(create)
    return _response(await _stored(request, id))


@router.get("/{conversation_id}")
@Operation(Access.CLIENT, returns=schemas.Conversation)
async def retrieve_conversation(conversation_id: str, request: Request) -> Response:
    return _response(await _stored(request, conversation_id))


@router.post("/{conversation_id}")
@Operation(Access.CLIENT, takes=ConversationChanges, returns=schemas.Conversation)
async def update_conversation(conversation_id: str, request: Request) -> Response:
    gateway = gateway_of(request)
    await _stored(request, conversation_id)
    body = await gateway.bodies.read(request, ConversationChanges)
    await gateway.store.write(conversations.set_metadata, conversation_id, body.metadata)
    return _response(await _stored(request, conversation_id))


@router.delete("/{conversation_id}")
@Operation(Access.CLIENT, returns=Deleted)
async def delete_conversation(conversation_id: str, request: Request) -> Response:
    """Its items go with it. Its responses stay."""
    await _stored(request, conversation_id)
    await gateway_of(request).store.write(conversations.erase, conversation_id)
    return JsonResponse({"id": conversation_id, "object": "conversation.deleted", "deleted": True})


@router.post("/{conversation_id}/items")
@Operation(Access.CLIENT, takes=NewItems, returns=_ITEMS, ignored_query=_INCLUDE)
async def create_conversation_items(conversation_id: str, request: Request) -> Response:
    gateway = gateway_of(request)
    await _settled(request, conversation_id)
    body = await gateway.bodies.read(request, NewItems)
    added = await _items_of(request, body, await _id_maker(request, body))
    async with _storing(request, added):
        if not await gateway.store.add(items.add, conversation_id, added):
            raise not_found("conversation", conversation_id)
    return page_response(added, has_more=False)


@router.get("/{conversation_id}/items")
@Operation(Access.CLIENT, returns=_ITEMS, ignored_query=_INCLUDE)
async def list_conversation_items(
    conversation_id: str,
    request: Request,
    limit: Limit = 20,
    after: Name = None,
    order: Order = "desc",
) -> Response:
    await _settled(request, conversation_id)
    window = Window(limit, after, newest_first=order == "desc")
    return page_response(*await gateway_of(request).store.read(items.page, conversation_id, window))


@router.get("/{conversation_id}/items/{item_id}")
@Operation(Access.CLIENT, returns=schemas.ConversationItem, ignored_query=_INCLUDE)
async def retrieve_conversation_item(
    conversation_id: str, item_id: str, request: Request
) -> Response:
    await _settled(request, conversation_id)
    read = gateway_of(request).store.read
    if item := await read(items.read, conversation_id, _checked(item_id)):
        return JsonResponse(item)
    raise not_found("item", item_id)


@router.delete("/{conversation_id}/items/{item_id}")
@Operation(Access.CLIENT, returns=schemas.Conversation)
async def delete_conversation_item(
    conversation_id: str, item_id: str, request: Request
) -> Response:
    conversation, write = await _settled(request, conversation_id), gateway_of(request).store.write
    if not await write(items.erase, conversation_id, _checked(item_id)):
        raise not_found("item", item_id)
    return _response(conversation)


def _checked(item_id: str) -> str:
    if not ITEM_ID.fullmatch(item_id):
        raise not_found("item", item_id)
    return item_id


async def _stored(request: Request, id: str) -> Conversation:
    return await find(request, "conversation", conversations.read, id)


async def _settled(request: Request, id: str) -> Conversation:
    conversation = await _stored(request, id)
    await settle(gateway_of(request).store, id, RESPONSES)
    return conversation


@asynccontextmanager
async def _storing(request: Request, added: list[Json]) -> AsyncIterator[None]:
    limits, caller = gateway_of(request).storage_limits, caller_of(request)
    await limits.require_room(caller)
    with limits.counting(caller, len(msgspec.json.encode(added))):
        yield


async def _id_maker(request: Request, body: NewItems) -> Callable[[str], str]:
    """A request that is repeated with its Idempotency-Key gets the same ids, so it adds nothing."""
    if not (idempotency := await read_idempotency(request, body)):
        return new_id
    seed, numbers = f"{caller_of(request).tenant} {idempotency.key} {idempotency.request}", count()
    return lambda prefix: id_from_digest(
        prefix, hashlib.sha256(f"{seed} {next(numbers)}".encode()).hexdigest()
    )


async def _items_of(request: Request, body: NewItems, make_id: Callable[[str], str]) -> list[Json]:
    gateway, tenant = gateway_of(request), caller_of(request).sees
    report_ignored(request, list(ignored_in(body.items, "items")))

    def resolve(connection: Connection) -> list[Located]:
        archive = StoredArchive(connection, RESPONSES.path, tenant, gateway.limits)
        return list(dereferenced(body.items, "items", archive))

    added = await gateway.store.read(resolve)
    await gateway.builder.check(to_messages(added), caller_of(request))
    return items_to_store(added, make_id)


def _response(conversation: Conversation) -> Response:
    fields = {"created_at": seconds(conversation.created_at), "metadata": conversation.metadata}
    return JsonResponse({"id": conversation.id, "object": "conversation", **fields})
