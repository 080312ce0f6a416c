"""Types for request fields, with the ranges that workers can handle.

A list is `fail_fast`, or a large body could cost a validation error for each of its bytes.
"""

from typing import Annotated

from pydantic import BeforeValidator, Field, StrictInt

NO_LIMIT = -1

ModelName = Annotated[str, Field(max_length=1000)]
Count = Annotated[int, Field(ge=0, lt=2**31)]
_NoLimit = BeforeValidator(lambda value: None if value == NO_LIMIT else value)
MaxTokens = Annotated[int, Field(ge=1, lt=2**31)]
MaxTokensOrNoLimit = Annotated[MaxTokens | None, _NoLimit]
CountOrNoLimit = Annotated[Count | None, _NoLimit]
Seed = Annotated[int, Field(ge=-(2**63), lt=2**63)]
Probability = Annotated[float, Field(ge=0, le=1)]
TopK = Annotated[int, Field(ge=-1, lt=2**31)]
Penalty = Annotated[float, Field(ge=-2, le=2)]
RepetitionPenalty = Annotated[float, Field(ge=0.01, le=100)]
TopLogprobs = Annotated[int, Field(ge=0, le=20)]
TokenId = Count
TokenIds = Annotated[list[Annotated[StrictInt, Field(ge=0, lt=2**31)]], Field(fail_fast=True)]
LogitBias = Annotated[
    dict[TokenId, Annotated[float, Field(ge=-100, le=100)]], Field(max_length=1024, fail_fast=True)
]
StopTokenIds = Annotated[list[TokenId], Field(max_length=1024, fail_fast=True)]
StopStrings = Annotated[
    list[Annotated[str, Field(max_length=1000)]],
    Field(fail_fast=True),
    BeforeValidator(
        lambda value: [value] if isinstance(value, str) else value,
        json_schema_input_type=str | list[str],
    ),
]
