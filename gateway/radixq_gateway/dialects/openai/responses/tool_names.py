"""A model knows only functions, each by one name. A client also has namespaces and custom tools."""

from typing import Literal

from msgspec import Struct

from radixq_gateway.translation.draft import Json


class ToolName(Struct, frozen=True):
    """A tool as its client knows it."""

    name: str
    namespace: str | None = None
    type: Literal["function", "custom"] = "function"

    @property
    def for_model(self) -> str:
        """Some chat templates allow no dot in a name."""
        return f"{self.namespace}__{self.name}" if self.namespace else self.name

    @property
    def fields(self) -> Json:
        return {"name": self.name} | ({"namespace": self.namespace} if self.namespace else {})
