"""How an admin route reads its body and makes its change."""

from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

from fastapi import Request
from pydantic import ConfigDict, model_validator
from sqlalchemy import Connection

from radixq_gateway.routes.context import caller_of, gateway_of
from radixq_gateway.translation.models import RequestModel
from radixq_shared.store.audit import Actor

P = ParamSpec("P")
T = TypeVar("T")

TOKEN_HOLDER = "(admin token)"


class AdminBody(RequestModel):
    """Unlike a client's body, it has no field that is ignored, and a null clears a setting."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _apply_field_rule(cls, data: Any) -> Any:
        return data

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in self if name in self.model_fields_set}


def actor_of(request: Request) -> Actor:
    return Actor(caller_of(request).key_name or TOKEN_HOLDER, "api")


async def change(
    request: Request,
    operation: Callable[Concatenate[Connection, Actor, P], T],
    *args: P.args,
    **kwargs: P.kwargs,
) -> T:
    """This gateway acts on the change at once, and the others within about a second."""
    gateway = gateway_of(request)
    result = await gateway.store.write(operation, actor_of(request), *args, **kwargs)
    await gateway.keyring.refresh()
    return result
