"""Says what `propertyNames` says with keywords that llguidance has."""

from radixq_worker.text.schemas.reading import ANNOTATIONS, Schema, add_condition, dereferenced
from radixq_worker.text.schemas.scalars import FORMAT_PATTERNS

MAX_COPIED_CHARACTERS = 4096  # many objects can refer to the same names


def rewrite_property_names(schema: Schema, root: Schema) -> None:
    """It stays if it has several conditions, since llguidance cannot intersect keys' patterns."""
    given = schema.get("propertyNames")
    if not (given is True or isinstance(given, dict)):
        return
    conditions = _conditions(given)
    names = _conditions(dereferenced(given, root)) if conditions.keys() == {"$ref"} else conditions
    if pattern := FORMAT_PATTERNS.get(str(names.pop("format", None))):
        names.setdefault("pattern", pattern)
    if names:
        if "patternProperties" in schema or len(str(names)) > MAX_COPIED_CHARACTERS:
            return
        if not (keys := _keys(names)):
            return
        add_condition(schema, keys | {"additionalProperties": False})
    del schema["propertyNames"]


def _conditions(schema: Schema | bool) -> Schema:
    items = schema.items() if isinstance(schema, dict) else ()
    return {key: value for key, value in items if key not in ANNOTATIONS and key != "type"}


def _keys(names: Schema) -> Schema | None:
    match names:
        case {"const": str(name)} if len(names) == 1:
            return {"properties": {name: True}}
        case {"enum": list(listed)} if len(names) == 1:
            return {"properties": dict.fromkeys(map(str, listed), True)}
        case {"pattern": str(pattern)} if len(names) == 1:
            return {"patternProperties": {pattern: True}}
    if names.keys() <= {"minLength", "maxLength"}:
        lengths = f"{names.get('minLength', 0)},{names.get('maxLength', '')}"
        return {"patternProperties": {rf"^[\s\S]{{{lengths}}}$": True}}
    return None
