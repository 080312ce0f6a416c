"""Limits each object to the keys that its schema declares.

The standard allows any others by default, but a model that may invent keys often never stops.
Several schemas can describe one value, through `allOf`, `$ref` and the like. They form a group, in
which each must allow the keys that the others declare.
"""

import json
from collections import defaultdict
from collections.abc import Iterator

from radixq_worker.text.schemas.document import Document
from radixq_worker.text.schemas.reading import Schema, list_at, map_at

Keys = dict[str, None]  # an ordered set

_OWN_KEYWORDS = {
    *("properties", "required", "additionalProperties", "patternProperties", "minProperties"),
    *("unevaluatedProperties", "dependentRequired", "dependencies", "const", "enum"),
    *("items", "prefixItems", "additionalItems"),
}
_LINKS = {"$ref", "allOf", "anyOf", "oneOf", "if", "then", "else", "dependentSchemas"}
_IDENTITY = {"$id", "$anchor", "$schema", "$defs", "definitions"}


def forbid_undeclared_keys(document: Document) -> None:
    _Groups(document).close()


class _Groups:
    """Schemas are told apart by their `id`."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._schemas: dict[int, Schema] = {}
        self._allowed: dict[int, Keys | None] = {}  # over all of a schema's groups; None is any
        self._alone: dict[int, Keys] = {}  # for a schema that is a group by itself somewhere
        self._references: list[Schema] = []  # those with no other condition
        pending, seen = [[document.root]], set()
        while pending:
            heads = pending.pop()
            if (identity := frozenset(map(id, heads))) not in seen:
                seen.add(identity)
                pending += filter(None, self._visit(heads))

    def close(self) -> None:
        self._copy_shared_bases()
        for identity, keys in self._allowed.items():
            _close(self._schemas[identity], keys)

    def _visit(self, heads: list[Schema]) -> list[list[Schema]]:
        """Takes the schemas of one value, and returns those of each value to look at next."""
        if len(heads) == 1 and _only_leads_on(heads[0]):
            if "$ref" in heads[0]:
                self._references.append(heads[0])
            return [[option] for option in self._linked(heads[0])]
        group = self._group(heads)
        is_known = all(self._document.target(each) is not None for each in group if "$ref" in each)
        keys = _declared(group) if is_known else None
        self._document.spend((len(group) - 1) * sum(len(key) + 1 for key in keys or ()))
        if len(group) == 1 and keys is not None:
            self._alone[id(group[0])] = keys
        for schema in group:
            self._schemas[id(schema)] = schema
            earlier = self._allowed.get(id(schema), {})
            self._allowed[id(schema)] = None if earlier is None or keys is None else earlier | keys
        inner = []
        for schemas in _inner_values(group):
            self._document.spend(len(schemas))
            inner.append([each for each in schemas if isinstance(each, dict)])
        return inner

    def _group(self, heads: list[Schema]) -> list[Schema]:
        group: dict[int, Schema] = {}
        pending = heads[::-1]
        while pending:
            schema = pending.pop()
            self._document.spend(_breadth(schema))
            if id(schema) not in group:
                group[id(schema)] = schema
                pending += self._linked(schema)[::-1]
        return list(group.values())

    def _linked(self, schema: Schema) -> list[Schema]:
        linked = [self._document.target(schema), *map(schema.get, ("if", "then", "else"))]
        linked += [each for name in ("allOf", "anyOf", "oneOf") for each in list_at(schema, name)]
        linked += map_at(schema, "dependentSchemas").values()
        linked += map_at(schema, "dependencies").values()
        return [each for each in linked if isinstance(each, dict)]

    def _copy_shared_bases(self) -> None:
        """A schema that others extend allows their keys, so where it is alone a copy stands in."""
        copies: Schema = {}
        names: dict[int, str] = {}
        for reference in self._references:
            target = self._document.target(reference)
            keys = self._alone.get(id(target))
            if isinstance(target, dict) and keys is not None and keys != self._allowed[id(target)]:
                name = names.setdefault(id(target), f"alone:{len(names)}")
                if name not in copies:
                    copies[name] = {k: v for k, v in target.items() if k not in _IDENTITY}
                    _close(copies[name], keys)
                    self._document.spend(len(json.dumps(copies[name])))
                reference["$ref"] = f"#/$defs/{name}"
        if copies:
            root = self._document.root
            root["$defs"] = map_at(root, "$defs") | copies


def _breadth(schema: Schema) -> int:
    return 1 + sum(len(value) if isinstance(value, dict | list) else 1 for value in schema.values())


def _only_leads_on(schema: Schema) -> bool:
    """Whether a value follows just one of the linked schemas. The options of a `oneOf` stay in one
    group, or forbidding keys could make them seem disjoint."""
    links = schema.keys() & _LINKS
    is_single = links == {"allOf"} and len(list_at(schema, "allOf")) == 1
    return (is_single or links in ({"$ref"}, {"anyOf"})) and not schema.keys() & _OWN_KEYWORDS


def _declared(group: list[Schema]) -> Keys | None:
    """`None` if the group asks for other keys too."""
    keys = dict.fromkeys(key for schema in group for key in _named_keys(schema))
    for schema in group:
        constants = [schema.get("const"), *list_at(schema, "enum")]
        if (
            schema.get("additionalProperties", False) is not False
            or schema.get("unevaluatedProperties", False) is not False
            or ("patternProperties" in schema and len(group) > 1)
            or (isinstance(least := schema.get("minProperties"), int) and least > len(keys))
            or any(isinstance(constant, dict) for constant in constants)
        ):
            return None
    return keys


def _named_keys(schema: Schema) -> Iterator[str]:
    yield from map_at(schema, "properties")
    yield from map(str, list_at(schema, "required"))
    for dependencies in (map_at(schema, "dependentRequired"), map_at(schema, "dependencies")):
        yield from (str(key) for name in dependencies for key in list_at(dependencies, name))


def _inner_values(group: list[Schema]) -> Iterator[list[object]]:
    values: defaultdict[object, list[object]] = defaultdict(list)
    for schema in group:
        for keyword in ("properties", "patternProperties"):
            for key, value in map_at(schema, keyword).items():
                values[keyword, key].append(value)
        for at, value in enumerate(list_at(schema, "prefixItems") or list_at(schema, "items")):
            values[at].append(value)
        for keyword in ("items", "additionalItems", "additionalProperties"):
            if isinstance(value := schema.get(keyword), dict):
                values[keyword].append(value)
    for place, schemas in values.items():
        if len(group) == 1 or isinstance(place, str):
            yield schemas
        else:  # what one schema says of any key or item applies to those of the others
            yield schemas + values.get(
                "items" if isinstance(place, int) else "additionalProperties", []
            )


def _close(schema: Schema, keys: Keys | None) -> None:
    declared = schema.get("properties", {} if "patternProperties" in schema else None)
    if keys is not None and isinstance(declared, dict) and "additionalProperties" not in schema:
        schema["properties"] = declared | {key: True for key in keys if key not in declared}
        schema["additionalProperties"] = False
