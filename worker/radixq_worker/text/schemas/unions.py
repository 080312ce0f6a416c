"""Turns `oneOf` into `anyOf`. Behind references, llguidance sees no options as disjoint."""

import json

from radixq_worker.text.schemas.document import Document
from radixq_worker.text.schemas.reading import Schema, list_at, map_at, subschemas


def rewrite_disjoint_unions(document: Document, strict: bool) -> None:
    """If the schema is not `strict`, any union counts as disjoint."""
    schemas = list(subschemas(document.root))
    if any("/oneOf/" in str(schema.get("$ref")) for schema in schemas):
        return
    for schema in schemas:
        if "oneOf" not in schema or "anyOf" in schema:
            continue
        options = [*map(document.dereferenced, list_at(schema, "oneOf"))]
        if isinstance(tag := map_at(schema, "discriminator").get("propertyName"), str):
            _require(tag, options, document)
        elif strict and not _have_distinct_tags(options, document):
            continue
        schema["anyOf"] = schema.pop("oneOf")


def _require(tag: str, options: list[Schema], document: Document) -> None:
    """Pydantic needs the tag to choose an option, even if the tag has a default. An option can be
    a union itself."""
    pending, seen = list(options), set()
    while pending:
        if id(option := pending.pop()) in seen:
            continue
        seen.add(id(option))
        required = list_at(option, "required")
        inner = list_at(option, "oneOf") + list_at(option, "anyOf")
        document.spend(len(required) + len(inner))
        if tag in map_at(option, "properties") and tag not in required:
            option["required"] = [tag, *required]
        pending += map(document.dereferenced, inner)


def _have_distinct_tags(options: list[Schema], document: Document) -> bool:
    if not options or any(option.get("type") != "object" for option in options):
        return False
    required = [list_at(option, "required") for option in options]
    document.spend(sum(map(len, required)))
    tags = set.intersection(*({key for key in keys if isinstance(key, str)} for keys in required))
    return any(_tells_apart(tag, options, document) for tag in sorted(tags))


def _tells_apart(tag: str, options: list[Schema], document: Document) -> bool:
    seen: set[str] = set()
    for option in options:
        schema = document.dereferenced(map_at(option, "properties").get(tag))
        listed = [schema["const"]] if "const" in schema else list_at(schema, "enum")
        values = [json.dumps(value) for value in listed]
        document.spend(sum(map(len, values)))
        if not values or not seen.isdisjoint(values):
            return False
        seen.update(values)
    return True
