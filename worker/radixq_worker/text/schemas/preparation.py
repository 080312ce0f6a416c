"""Rewrites a schema for llguidance.

A strict schema only gets narrower, so whatever it allows is valid, and a keyword that remains
unenforceable is refused. In a schema that is not strict, such a keyword is skipped.
"""

from radixq_shared.jobs import Tool
from radixq_worker.text.schemas.declared_keys import forbid_undeclared_keys
from radixq_worker.text.schemas.document import Document
from radixq_worker.text.schemas.property_names import rewrite_property_names
from radixq_worker.text.schemas.reading import (
    Schema,
    add_condition,
    list_at,
    map_at,
    parse_schema,
    subschemas,
)
from radixq_worker.text.schemas.scalars import ScalarRewriter
from radixq_worker.text.schemas.unions import rewrite_disjoint_unions

_UNENFORCEABLE = {
    *("not", "if", "then", "else", "$dynamicRef", "$recursiveRef"),
    *("uniqueItems", "contains", "minContains", "maxContains", "unevaluatedItems"),
    *("propertyNames", "dependencies", "dependentRequired", "dependentSchemas"),
    "unevaluatedProperties",
}
# llguidance takes even these for conditions, and allows none beside a recursive reference.
_IDLE = {"deprecated", "nullable", "discriminator", "example", "$dynamicAnchor", "$recursiveAnchor"}
_PERMISSIVE_VALUES: dict[str, tuple[object, ...]] = {
    "uniqueItems": (False,),
    "not": (False,),
    **dict.fromkeys(("unevaluatedItems", "unevaluatedProperties", "then", "else"), (True, {})),
    **dict.fromkeys(("dependencies", "dependentRequired", "dependentSchemas"), ({},)),
}
_COMPANIONS = {  # a keyword means nothing without one of these
    **dict.fromkeys(("then", "else"), ("if",)),
    **dict.fromkeys(("minContains", "maxContains"), ("contains",)),
    "if": ("then", "else"),
}


def arguments_schema(tool: Tool) -> Schema:
    return enforceable_schema(tool.parameters, "tools", tool.strict) | {"type": "object"}


def enforceable_schema(text: str, param: str, strict: bool) -> Schema:
    root = parse_schema(text, param)
    document = Document(root, param)
    rewrite_disjoint_unions(document, strict)
    for schema in subschemas(root):
        _drop_idle_keywords(schema)
        rewrite_property_names(schema, document)
    scalars = ScalarRewriter(param, strict)
    for schema in subschemas(root):
        scalars.rewrite(schema)
    forbid_undeclared_keys(document)
    if not strict:
        for schema in subschemas(root):
            _drop_unenforceable_keywords(schema)
    return root


def _drop_unenforceable_keywords(schema: Schema) -> None:
    for keyword in schema.keys() & _UNENFORCEABLE:
        del schema[keyword]
    if isinstance(least := schema.get("minProperties"), int) and not _can_count_to(least, schema):
        del schema["minProperties"]


def _can_count_to(least: int, schema: Schema) -> bool:
    """Of the optional keys, llguidance can ask only for one, and only if no others are allowed."""
    required = {*map(str, list_at(schema, "required"))}
    if map_at(schema, "properties").keys() <= required or least <= len(required):
        return True
    is_closed = schema.get("additionalProperties") is False and "patternProperties" not in schema
    return is_closed and least == len(required) + 1 == schema.get("maxProperties", least)


def _drop_idle_keywords(schema: Schema) -> None:
    """Drop those that forbid nothing."""
    if schema.get("not") in (True, {}):  # Zod's `never` and `undefined`
        del schema["not"]
        add_condition(schema, False)
    if schema.get("maxItems") in (0, 1):
        schema.pop("uniqueItems", None)
    for keyword, value in list(schema.items()):
        is_extension = keyword.startswith("x-") and not isinstance(value, dict)
        if keyword in _IDLE or is_extension or value in _PERMISSIVE_VALUES.get(keyword, ()):
            del schema[keyword]
    for keyword in schema.keys() & _COMPANIONS:
        if schema.keys().isdisjoint(_COMPANIONS[keyword]):
            del schema[keyword]
