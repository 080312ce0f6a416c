"""The ways in which requests spell a constraint."""

import json
from typing import Annotated, Literal

from pydantic import Field

from radixq_gateway.dialects.base import Json, Strict
from radixq_gateway.dialects.parameters import Parameters
from radixq_gateway.dialects.parsing import enforce
from radixq_shared.errors import refuse
from radixq_shared.jobs import Choices, Constraint, JsonSchema, Regex
from radixq_shared.settings import RequestLimits

Options = Annotated[list[str], Field(min_length=1, fail_fast=True)]


class NamedSchema(Strict):
    name: str = ""
    description: str = ""
    definition: Json = Field({}, alias="schema")
    strict: bool = False  # every schema is enforced

    def described(self) -> Json:
        """The schema with the format's description in it, from where it reaches the model."""
        if not self.description:
            return self.definition
        own = self.definition.get("description")
        both = f"{self.description}\n\n{own}" if own and own != self.description else None
        return self.definition | {"description": both or self.description}


class ResponseFormat(Strict):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: NamedSchema | None = None

    def constraint(self, param: str) -> Constraint | None:
        if (self.type == "json_schema") != (self.json_schema is not None):
            refuse(f"{param}.json_schema", "goes with the type `json_schema`, and no other")
        if self.json_schema:
            return schema(self.json_schema.described(), param)
        return schema({"type": "object"}, param) if self.type == "json_object" else None


class StructuredOutputs(Strict):
    """vLLM's spelling."""

    regex: str | None = None
    choice: Options | None = None
    definition: Json | None = Field(None, alias="json")


class ConstrainedParameters(Parameters):
    regex: str | None = None
    choices: Options | None = None
    # vLLM's spellings, old and new.
    guided_regex: str | None = None
    guided_choice: Options | None = None
    guided_json: Json | None = None
    structured_outputs: StructuredOutputs = StructuredOutputs()

    def constraint(
        self, limits: RequestLimits, own: Constraint | None, prompts: int = 1
    ) -> Constraint | None:
        """`own` is the one that the dialect has a spelling of its own for."""
        nested = self.structured_outputs
        return only_one(
            limits,
            prompts,
            own,
            regex(self.regex, "regex"),
            choices(self.choices, "choices"),
            regex(self.guided_regex, "guided_regex"),
            choices(self.guided_choice, "guided_choice"),
            schema(self.guided_json, "guided_json"),
            regex(nested.regex, "structured_outputs.regex"),
            choices(nested.choice, "structured_outputs.choice"),
            schema(nested.definition, "structured_outputs.json"),
        )


def schema(definition: Json | str | None, param: str) -> JsonSchema | None:
    if definition is None:
        return None
    return JsonSchema(definition if isinstance(definition, str) else json_text(definition), param)


def regex(pattern: str | None, param: str) -> Regex | None:
    return None if pattern is None else Regex(pattern, param)


def choices(options: list[str] | None, param: str) -> Choices | None:
    return None if options is None else Choices(options, param)


def only_one(limits: RequestLimits, prompts: int, *given: Constraint | None) -> Constraint | None:
    constraints = [constraint for constraint in given if constraint]
    if len(constraints) > 1:
        refuse(constraints[1].param, f"cannot go with `{constraints[0].param}`")
    if not constraints:
        return None
    match constraint := constraints[0]:
        case JsonSchema():
            limit, amount = "max_schema_bytes", size(constraint.schema)
        case Choices():
            limit, amount = "max_regex_bytes", size("|".join(constraint.options))
        case Regex():
            limit, amount = "max_regex_bytes", size(constraint.pattern)
    enforce(limits, limit, amount, constraint.param)
    enforce(limits, "max_body_bytes", amount * prompts, constraint.param)  # each gets a copy
    return constraint


def json_text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def size(text: str) -> int:
    return len(text.encode())
