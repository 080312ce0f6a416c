"""The flags that change a team's limits, with their values as people type them.

They are never read from the environment. A variable that was left set would apply to teams that it
was not meant for.
"""

import re
from contextlib import suppress
from dataclasses import asdict, dataclass
from decimal import Decimal
from typing import Annotated, Any

import typer
from pydantic import ByteSize, TypeAdapter

from radixq_shared.errors import CommandError
from radixq_shared.teams import MAX_BUDGET, Budget, Limit, ModelNames


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, show_default=False)


Requests = Annotated[str | None, _option("N|none", "Requests accepted in any 60 seconds.")]
Tokens = Annotated[str | None, _option("N|none", "Prompt and answer tokens in any 60 seconds.")]
InFlight = Annotated[str | None, _option("N|none", "Jobs queued or running at once.")]
StoredBytes = Annotated[
    str | None, _option("SIZE|none", "How much content it may store, such as 500MB or 10GiB.")
]
Models = Annotated[
    list[str] | None, _option("NAMES|all", "The models that it may use, separated by commas.")
]
MonthlyBudget = Annotated[
    str | None, _option("AMOUNT|none", "What it may spend in a month, in the prices' currency.")
]

# pydantic alone would read 1,5GB as one byte.
_SIZE = re.compile(r"\d*\.?\d+\s*([kmgtp]i?)?b?", re.IGNORECASE)
_GROUPED_DIGITS = re.compile(r"[1-9]\d{0,2}([,_]\d{3})+(\.\d+)?")  # as in a refusal's message


@dataclass(frozen=True)
class Allowance:
    """What a team may use and spend."""

    models: Models = None
    monthly_budget: MonthlyBudget = None

    def parse(self) -> dict[str, Any]:
        allowed = {"models": _parse_models(self.models)} if self.models else {}
        return allowed | parse_limits(monthly_budget=self.monthly_budget)


@dataclass(frozen=True)
class Limits:
    requests_per_minute: Requests = None
    tokens_per_minute: Tokens = None
    max_in_flight: InFlight = None
    max_stored_bytes: StoredBytes = None

    def parse(self) -> dict[str, Any]:
        return parse_limits(**asdict(self))


def parse_limits(**flags: str | None) -> dict[str, Any]:
    """The values of those that were given. `none` lifts a limit."""
    given = {name: text.strip() for name, text in flags.items() if text is not None}
    return {
        name: None if text.lower() in ("none", "unlimited") else _parse(name, _ungrouped(text))
        for name, text in given.items()
    }


def _parse_models(values: list[str]) -> list[str] | None:
    names = [name.strip() for value in values for name in value.split(",") if name.strip()]
    if names in (["all"], ["*"]):
        return None
    with suppress(ValueError):
        if names:
            return TypeAdapter(ModelNames).validate_python(names)
    raise CommandError("--models takes names that are separated by commas, or `all`.")


def _parse(name: str, text: str) -> int | Decimal:
    if name == "max_stored_bytes":
        return _parse_size(text)
    if name == "monthly_budget":
        return _parse_budget(text)
    with suppress(ValueError):
        return TypeAdapter[int](Limit).validate_python(text)
    flag = "--" + name.replace("_", "-")
    raise CommandError(f"{flag} takes a whole number from 1, or `none` to lift it.")


def _parse_size(text: str) -> int:
    if _SIZE.fullmatch(text):
        with suppress(ValueError):
            unit = "b" if text[-1].lower() in "kmgtpi" else ""
            if 1 <= (limit := TypeAdapter(ByteSize).validate_python(text + unit)) < 2**63:
                return int(limit)
    raise CommandError("--max-stored-bytes takes a size such as 500MB or 10GiB, or `none`.")


def _parse_budget(text: str) -> Decimal:
    with suppress(ValueError):
        return TypeAdapter[Decimal](Budget).validate_python(text)
    raise CommandError(
        f"--monthly-budget takes an amount such as 200 or 49.50, up to {MAX_BUDGET:,}, with at "
        "most six decimals and no currency sign. `none` lifts it."
    )


def _ungrouped(text: str) -> str:
    return re.sub("[,_]", "", text) if _GROUPED_DIGITS.fullmatch(text) else text
