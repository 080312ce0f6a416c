"""A schema while it is being rewritten."""

from radixq_worker.text.schemas.reading import Schema, resolve, unenforceable

MAX_STEPS = 2_000_000


class Document:
    """References can multiply the work on a schema, so whoever follows one counts the steps."""

    def __init__(self, root: Schema, param: str) -> None:
        self.root = root
        self._param = param
        self._steps = 0
        self._targets: dict[str, object] = {}

    def target(self, schema: Schema) -> object:
        """What a schema's `$ref` points to, or `None` if that is not a path into the root."""
        if not isinstance(reference := schema.get("$ref"), str):
            return None
        if reference not in self._targets:
            self._targets[reference] = resolve(reference, self.root)
        return self._targets[reference]

    def dereferenced(self, schema: object) -> Schema:
        """A reference's target, or else the schema itself. Anything but an object is `{}`."""
        if isinstance(schema, dict) and "$ref" in schema:
            schema = self.target(schema)
        return schema if isinstance(schema, dict) else {}

    def spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise unenforceable(self._param, "it is too costly; make it smaller or simpler")
