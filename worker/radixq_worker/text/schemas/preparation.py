"""Rewrites a schema for llguidance.

A strict schema only gets narrower, so whatever it allows is valid, and a keyword that remains
unenforceable is refused. In a schema that is not strict, such a keyword is skipped.
"""

from radixq_shared.jobs import Tool
from radixq_worker.text.schemas.declared_keys import forbid_undeclared_keys
from radixq_worker.text.schemas.property_names import rewrite_property_names
from radixq_worker.text.schemas.reading import Schema, add_condition, parse_schema, subschemas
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
    rewrite_disjoint_unions(root, strict)
    for schema in subschemas(root):
        _drop_idle_keywords(schema)
        rewrite_property_names(schema, root)
    scalars = ScalarRewriter(param, strict)
    for schema in subschemas(root):
        scalars.rewrite(schema)
    forbid_undeclared_keys(root, param)
    if not strict:
        for schema in subschemas(root):
            for keyword in schema.keys() & _UNENFORCEABLE:
                del schema[keyword]
    return root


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
