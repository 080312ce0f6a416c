"""Raw prompts, as completions and embeddings both take them."""

from typing import Annotated, Any

from pydantic import (
    Field,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from radixq_gateway.translation.draft import DraftPrompt, TextDraft
from radixq_gateway.translation.fields import TokenIds
from radixq_shared.errors import refuse
from radixq_shared.jobs import TokenPrompt


def _with_one_error(value: Any, handler: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
    try:
        return handler(value)
    except ValidationError:
        refuse(str(info.field_name), "must be a string, a list of token ids, or a list of either")


Prompts = Annotated[
    str
    | Annotated[list[str], Field(fail_fast=True)]
    | TokenIds
    | Annotated[list[TokenIds], Field(fail_fast=True)],
    Field(union_mode="left_to_right"),  # or a long list that fits would be tried again
    WrapValidator(_with_one_error),
]


def listed(value: Any) -> list[str | list[int]]:
    is_single = isinstance(value, str) or (value and isinstance(value[0], int))
    return [value] if is_single else value


def as_prompt(item: str | list[int]) -> DraftPrompt:
    return TextDraft(item) if isinstance(item, str) else TokenPrompt(item)
