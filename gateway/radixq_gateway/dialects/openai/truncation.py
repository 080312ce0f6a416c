"""vLLM's fields for cutting a prompt short."""

from typing import Annotated, Literal

from pydantic import Field

from radixq_gateway.translation.fields import NO_LIMIT
from radixq_shared.errors import refuse
from radixq_shared.jobs import Truncation

TruncationLength = Annotated[int, Field(ge=NO_LIMIT, lt=2**31)]
TruncationSide = Literal["left", "right"]


def truncation(length: int | None, side: TruncationSide) -> Truncation | None:
    """`side` is the one that loses tokens. A length of -1 keeps as many as the model can take."""
    if length is None:
        return None
    if length == 0:
        refuse("truncate_prompt_tokens", "must be at least 1, or -1 for as many as fit")
    return Truncation(
        max_tokens=None if length == NO_LIMIT else length,
        drop="first_tokens" if side == "left" else "last_tokens",
    )
