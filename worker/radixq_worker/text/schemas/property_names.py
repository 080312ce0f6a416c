"""Says what `propertyNames` says with keywords that llguidance has."""

from radixq_worker.text.schemas.document import Document
from radixq_worker.text.schemas.formats import FORMAT_PATTERNS, NATIVE_FORMATS
from radixq_worker.text.schemas.reading import ANNOTATIONS, Schema, add_condition

MAX_COPIED_CHARACTERS = 4096  # many objects can refer to the same names


def rewrite_property_names(schema: Schema, document: Document) -> None:
    """It stays if it has several conditions, since llguidance cannot intersect keys' patterns."""
    given = schema.get("propertyNames")
    if not (given is True or isinstance(given, dict)):
        return
    names = _conditions(given)
    if names.keys() == {"$ref"}:
        names = _conditions(document.dereferenced(given))
    document.spend(size := len(str(names)))
    if (kind := str(names.get("format"))) in FORMAT_PATTERNS:
        names.setdefault("pattern", FORMAT_PATTERNS[kind])
    if "pattern" in names or kind not in NATIVE_FORMATS:
        names.pop("format", None)
    if names:
        if "patternProperties" in schema or size > MAX_COPIED_CHARACTERS:
            return
        if not (keys := _keys(names)):
            return
        add_condition(schema, keys | {"additionalProperties": False})
    del schema["propertyNames"]


def _conditions(schema: object) -> Schema:
    items = schema.items() if isinstance(schema, dict) else ()
    return {key: value for key, value in items if key not in ANNOTATIONS and key != "type"}


def _keys(names: Schema) -> Schema | None:
    match names:
        case {"const": str(name)} if len(names) == 1:
            return {"properties": {name: True}}
        case {"enum": list(listed)} if len(names) == 1:
            return {"properties": dict.fromkeys(map(str, listed), True)}
        case {"anyOf": list(options)} if len(names) == 1:  # Zod's union of literals
            keys = [_keys(_conditions(option)) or {} for option in options]
            if all(each.keys() == {"properties"} for each in keys):
                return {"properties": {key: True for each in keys for key in each["properties"]}}
        case {"pattern": str(pattern)} if len(names) == 1:
            return {"patternProperties": {pattern: True}}
    if names.keys() <= {"minLength", "maxLength"}:
        lengths = f"{names.get('minLength', 0)},{names.get('maxLength', '')}"
        return {"patternProperties": {rf"^[\s\S]{{{lengths}}}$": True}}
    return None
