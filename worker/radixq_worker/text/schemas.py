"""Reading a request's JSON schemas, and preparing them for a grammar."""

import json
import math
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from radixq_shared.errors import RequestError, first_line
from radixq_shared.jobs import Tool

Schema = dict[str, Any]

# llguidance's own limits miss two costs: the depth of its recursion, and a state for each remainder
# of a `multipleOf`.
MAX_SCHEMA_OBJECTS = 20_000
MAX_MULTIPLE = 100_000
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_BEYOND_AUTOMATA = re.compile(r"\(\?<?[=!]|\\[bB1-9]")  # look-around, \b and back-references
_NAMED_SUBSCHEMAS = {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
_DATA = {"const", "default", "enum", "examples"}


def unenforceable(param: str, reason: str) -> RequestError:
    message = f"`{param}` cannot be enforced: {reason}."
    return RequestError(message, code="invalid_constraint", param=param)


def subschemas(root: object) -> Iterator[Schema]:
    """A schema and all those inside it. Property maps and default values are not schemas."""
    pending = [root]
    while pending:
        node = pending.pop()
        if isinstance(node, list):
            pending += node
        elif isinstance(node, dict):
            yield node
            for keyword, value in node.items():
                if keyword in _NAMED_SUBSCHEMAS and isinstance(value, dict):
                    pending += value.values()
                elif keyword not in _DATA:
                    pending.append(value)


def arguments_schema(tool: Tool) -> Schema:
    """A tool that is not strict may use keywords that no grammar can enforce."""
    schema = parse_schema(tool.parameters, "tools", tool.strict) | {"type": "object"}
    if _lists_all_properties(schema):  # a function takes no argument that it did not declare
        schema.setdefault("additionalProperties", False)
    return schema


def _lists_all_properties(schema: Schema) -> bool:
    match {"required": []} | schema:
        case {"properties": dict(listed), "required": list(required)}:
            is_composed = schema.keys() & {"$ref", "allOf", "anyOf", "oneOf", "minProperties"}
            return not is_composed and all(str(name) in listed for name in required)
    return False


def parse_schema(text: str, param: str, strict: bool = True) -> Schema:
    objects: list[Schema] = []

    def note(value: Schema) -> Schema:
        objects.append(value)
        return value if strict else _without_the_unenforceable(value)

    try:
        schema = json.loads(text, object_hook=note)
    except (ValueError, RecursionError) as error:
        raise unenforceable(param, f"it is not valid JSON ({first_line(error)})") from error
    if not isinstance(schema, dict):
        raise unenforceable(param, "a schema must be a JSON object")
    if len(objects) > MAX_SCHEMA_OBJECTS:
        raise unenforceable(param, f"it is too costly, with over {MAX_SCHEMA_OBJECTS} objects")
    states = 1  # several steps on one value cost their least common multiple
    for step in (each.get("multipleOf") for each in objects):
        if (
            type(step) in (int, float)
            and (states := math.lcm(states, _digits(step))) > MAX_MULTIPLE
        ):
            raise unenforceable(param, "its values of `multipleOf` are too costly")
    return schema


def _without_the_unenforceable(schema: Schema) -> Schema:
    """Drop what llguidance refuses even when it is lenient. A property that is named like such
    a keyword stays, because its value is a schema, not a string or a number."""
    if isinstance(pattern := schema.get("pattern"), str) and _BEYOND_AUTOMATA.search(pattern):
        del schema["pattern"]
    if isinstance(schema.get("patternProperties"), dict) and "type" in schema:
        del schema["patternProperties"]
        schema["additionalProperties"] = True
    for name in ("multipleOf", *_BOUNDS):
        number = schema.get(name)
        if isinstance(number, int | float) and (name == "multipleOf" or abs(number) >= 2**53):
            del schema[name]
    return schema


def _digits(number: object) -> int:
    """A number without its sign or decimal point."""
    return int("".join(map(str, Decimal(str(number)).as_tuple().digits)) or 0) or 1
