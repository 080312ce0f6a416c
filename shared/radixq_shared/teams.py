"""What an admin may set for a team, with the rules that commands and routes both apply."""

from decimal import Decimal
from typing import Annotated

from pydantic import AfterValidator, Field, StringConstraints

MAX_BUDGET = 1_000_000_000

Limit = Annotated[int, Field(ge=1, lt=2**63)]
Budget = Annotated[Decimal, Field(ge=0, le=MAX_BUDGET, decimal_places=6)]
_ModelName = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=1000, pattern=r"^[^\x00]*$"),
]
ModelNames = Annotated[
    list[_ModelName], Field(max_length=1000), AfterValidator(lambda names: sorted(set(names)))
]
