"""Parsing a request's JSON schema, and finding the schemas inside it."""

import json
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from radixq_shared.errors import RequestError, first_line

Schema = dict[str, Any]

MAX_SCHEMA_OBJECTS = 20_000  # llguidance's own limits miss the depth of its recursion
ANNOTATIONS = {"title", "description", "default", "examples", "deprecated", "$comment"}
_NAMED_SUBSCHEMAS = {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
_DATA = {"const", "default", "enum", "examples"}


def unenforceable(param: str, reason: str) -> RequestError:
    message = f"`{param}` cannot be enforced: {reason}."
    return RequestError(message, code="invalid_constraint", param=param)


def parse_schema(text: str, param: str) -> Schema:
    objects: list[Schema] = []

    def note(value: Schema) -> Schema:
        objects.append(value)
        return value

    try:
        schema = json.loads(text, object_hook=note)
    except (ValueError, RecursionError) as error:
        raise unenforceable(param, f"it is not valid JSON ({first_line(error)})") from error
    if not isinstance(schema, dict):
        raise unenforceable(param, "a schema must be a JSON object")
    if len(objects) > MAX_SCHEMA_OBJECTS:
        raise unenforceable(param, f"it is too costly, with over {MAX_SCHEMA_OBJECTS} objects")
    return schema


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


def resolve(reference: object, root: Schema) -> object:
    """`None` unless the reference is a path into the root."""
    start, *steps = unquote(str(reference)).split("/")
    node: Any = root
    try:
        for step in steps:
            key = step.replace("~1", "/").replace("~0", "~")
            node = node[int(key) if isinstance(node, list) else key]
    except (LookupError, TypeError, ValueError):
        return None
    return node if start == "#" else None


def list_at(schema: Schema, keyword: str) -> list[Any]:
    """A value of the wrong type is left for the grammar's compiler to report."""
    return value if isinstance(value := schema.get(keyword), list) else []


def map_at(schema: Schema, keyword: str) -> dict[str, Any]:
    return value if isinstance(value := schema.get(keyword), dict) else {}


def add_condition(schema: Schema, condition: Schema | bool) -> None:
    """Everything in the schema stays where it is, since references may point there."""
    schema["allOf"] = [*list_at(schema, "allOf"), condition]
