"""Unions of objects that are told apart by their `type`, which some may leave out."""

from collections.abc import Callable
from typing import Any, get_args

from pydantic import ValidationInfo, WrapValidator

from radixq_gateway.translation.draft import Json
from radixq_gateway.translation.models import RequestModel


def by_type(
    *kinds: type[RequestModel],
    others: type[RequestModel] | None = None,
    implied: Callable[[Json], str] | None = None,
) -> WrapValidator:
    """`others` takes any other type, and nothing else of its object. Without it, one is refused.

    `implied` gives the type of an object that has none.
    """
    table = {tag: kind for kind in kinds for tag in get_args(kind.model_fields["type"].annotation)}

    def validate(value: Any, _: object, info: ValidationInfo) -> RequestModel:
        if not isinstance(value, dict):
            raise ValueError("it must be an object")
        if not isinstance(tag := value.get("type") or (implied and implied(value)), str):
            raise ValueError("it needs a `type`")
        if tag in table:
            return table[tag].model_validate(value, context=info.context)
        if others:
            return others.model_validate({"type": tag})
        raise ValueError(f"the type {tag[:100]!r} is not supported")

    return WrapValidator(validate)
