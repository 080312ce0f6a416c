"""Turns `oneOf` into `anyOf`. Behind references, llguidance sees no options as disjoint."""

import json

from radixq_worker.text.schemas.reading import Schema, dereferenced, list_at, map_at, subschemas


def rewrite_disjoint_unions(root: Schema, strict: bool) -> None:
    """If the schema is not `strict`, any union counts as disjoint."""
    schemas = list(subschemas(root))
    if any("/oneOf/" in str(schema.get("$ref")) for schema in schemas):
        return
    for schema in schemas:
        if "oneOf" not in schema or "anyOf" in schema:
            continue
        options = [dereferenced(option, root) for option in list_at(schema, "oneOf")]
        if isinstance(tag := map_at(schema, "discriminator").get("propertyName"), str):
            _require(tag, options)
        elif strict and not _have_distinct_tags(options, root):
            continue
        schema["anyOf"] = schema.pop("oneOf")


def _require(tag: str, options: list[Schema]) -> None:
    """Pydantic needs the tag to choose an option, even if the tag has a default."""
    for option in options:
        if tag in map_at(option, "properties") and tag not in list_at(option, "required"):
            option["required"] = [tag, *list_at(option, "required")]


def _have_distinct_tags(options: list[Schema], root: Schema) -> bool:
    if not options or any(option.get("type") != "object" for option in options):
        return False
    distinct = {id(option): option for option in options}.values()
    tags = set.intersection(*({*map(str, list_at(option, "required"))} for option in distinct))
    return len(distinct) == len(options) and any(_tells_apart(tag, options, root) for tag in tags)


def _tells_apart(tag: str, options: list[Schema], root: Schema) -> bool:
    seen: set[str] = set()
    for option in options:
        schema = dereferenced(map_at(option, "properties").get(tag), root)
        listed = [schema["const"]] if "const" in schema else list_at(schema, "enum")
        values = {json.dumps(value) for value in listed}
        if not values or values & seen:
            return False
        seen |= values
    return True
