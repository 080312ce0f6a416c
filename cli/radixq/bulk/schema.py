"""The JSON schema that answers follow, and the columns that its fields become."""

from typing import Any

from radixq.bulk.writers.output import Column
from radixq_shared.errors import CommandError

_KEYWORDS = {"type", "properties", "enum", "const", "$ref", "allOf", "anyOf", "oneOf"}
_TYPES: dict[str, type] = {"string": str, "integer": int, "number": float, "boolean": bool}


class Schema:
    def __init__(self, given: dict[str, Any]) -> None:
        """It may also be inside OpenAI's `response_format`, or that format's `json_schema`."""
        given = given.get("json_schema", given)
        self._root = given.get("schema", given) if isinstance(given, dict) else None
        if not isinstance(self._root, dict) or _KEYWORDS.isdisjoint(self._root):
            raise CommandError(
                '--schema is not a JSON schema. Write one as {"type": "object", '
                '"properties": {"positive": {"type": "boolean"}}, "required": ["positive"]}.'
            )
        named = {"name": "answer", "schema": self._root}
        self.response_format = {
            "type": "json_schema",
            "json_schema": named | (given if "schema" in given else {}),
        }
        try:
            self.columns = self._columns()
        except (AttributeError, LookupError, TypeError) as error:
            raise CommandError(f"--schema is not a valid JSON schema: {error!r}.") from None

    def _columns(self) -> list[Column]:
        fields: dict[str, list[Any]] = {}
        for part in self._parts(self._root):
            for name, field in part.get("properties", {}).items():
                fields.setdefault(name, []).extend(self._parts(field))
        return [Column(name, _python_type(parts)) for name, parts in fields.items()]

    def _parts(self, schema: Any) -> list[dict[str, Any]]:
        """The schema, and those that it refers to or combines."""
        parts = [schema] if isinstance(schema, dict) else []  # `true` is a schema too
        for part in parts:  # which grows
            inner = [*part.get("allOf", ()), *part.get("anyOf", ()), *part.get("oneOf", ())]
            inner += [self._referenced(part["$ref"])] if "$ref" in part else []
            parts += [each for each in inner if isinstance(each, dict) and each not in parts]
        return parts

    def _referenced(self, reference: str) -> Any:
        target: Any = self._root
        for step in reference.split("/")[1:]:
            name = step.replace("~1", "/").replace("~0", "~")
            target = target[int(name) if isinstance(target, list) else name]
        return target


def _python_type(parts: list[dict[str, Any]]) -> type | None:
    names: set[str] = set()
    for part in parts:
        declared = part.get("type", [])
        names.update([declared] if isinstance(declared, str) else declared)
    names.discard("null")
    return _TYPES.get(names.pop()) if len(names) == 1 else None
