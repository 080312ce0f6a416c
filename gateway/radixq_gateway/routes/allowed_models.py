"""The models as a caller sees them. One that its team may not use does not exist for it."""

from fastapi import Request

from radixq_gateway.routes.context import caller_of, gateway_of
from radixq_shared.errors import RequestError
from radixq_shared.pools import ServedModel


async def list_models(request: Request) -> list[ServedModel]:
    fleet, caller = gateway_of(request).fleet, caller_of(request)
    return [m for m in await fleet.listing() if caller.may_use(m.name, fleet.own_name(m.name))]


async def find_model(request: Request, name: str) -> ServedModel:
    fleet, caller = gateway_of(request).fleet, caller_of(request)
    if not caller.may_use(name, fleet.own_name(name)):
        raise caller.unknown_model(name)
    try:
        return await fleet.find(name)
    except RequestError as error:
        if caller.models is not None and error.failure.code == "model_not_found":
            raise caller.unknown_model(name) from None  # the fleet's message names all its models
        raise


async def find_model_or_only(request: Request, name: str | None, advice: str) -> ServedModel:
    """Without a name, the only model that the caller could mean. `advice` says how to name one."""
    allowed = caller_of(request).models
    if name:
        return await find_model(request, name)
    if allowed is None:
        return await gateway_of(request).fleet.find_or_only(None, advice)
    if len(allowed) != 1:
        message = f"Your team may use {len(allowed)} models. {advice}"
        raise RequestError(message, code="invalid_value", param="model")
    return await find_model(request, *allowed)
