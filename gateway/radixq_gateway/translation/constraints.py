"""From a request's optional fields to the one constraint on its output."""

import json

from radixq_gateway.translation.draft import Json
from radixq_shared.errors import refuse
from radixq_shared.jobs import Choices, Constraint, JsonSchema, Regex


def schema(definition: Json | str | None, param: str, strict: bool = False) -> JsonSchema | None:
    if definition is None:
        return None
    text = definition if isinstance(definition, str) else json_text(definition)
    return JsonSchema(text, param, strict)


def regex(pattern: str | None, param: str) -> Regex | None:
    return None if pattern is None else Regex(pattern, param)


def choices(options: list[str] | None, param: str) -> Choices | None:
    return None if options is None else Choices(options, param)


def only_one(*given: Constraint | None) -> Constraint | None:
    constraints = [constraint for constraint in given if constraint]
    if len(constraints) > 1:
        refuse(constraints[1].param, f"cannot go with `{constraints[0].param}`")
    return constraints[0] if constraints else None


def json_text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
