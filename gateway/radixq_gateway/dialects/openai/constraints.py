"""The fields that constrain a request's output: OpenAI's, vLLM's and radixq's own."""

from typing import Annotated, Literal

from pydantic import Field

from radixq_gateway.dialects.openai.parameters import Parameters
from radixq_gateway.translation.constraints import choices, only_one, regex, schema
from radixq_gateway.translation.draft import Json
from radixq_gateway.translation.models import RequestModel
from radixq_shared.errors import refuse
from radixq_shared.jobs import Constraint

Options = Annotated[list[str], Field(min_length=1, fail_fast=True)]
ANY_OBJECT = {"type": "object"}


class NamedSchema(RequestModel):
    # A schema's own keywords, here by mistake, would leave the answer unconstrained.
    UNSUPPORTED = dict.fromkeys(("properties", "items", "anyOf", "$ref", "parameters"), ())
    SYNONYMS = [["schema", *UNSUPPORTED]]

    name: str = ""
    description: str = ""
    definition: Json = Field({}, alias="schema")
    strict: bool = False

    def with_description(self) -> Json:
        """The schema with the format's description in it, from where it reaches the model."""
        if not self.description:
            return self.definition
        own = self.definition.get("description")
        both = f"{self.description}\n\n{own}" if own and own != self.description else None
        return self.definition | {"description": both or self.description}


class ResponseFormat(RequestModel):
    UNSUPPORTED = {"schema": (), "strict": (False,)}
    SYNONYMS = [["json_schema", *UNSUPPORTED]]

    type: Literal["text", "json_object", "json_schema"]
    json_schema: NamedSchema | None = None

    def constraint(self, param: str) -> Constraint | None:
        if (self.type == "json_schema") != (self.json_schema is not None):
            refuse(f"{param}.json_schema", "goes with the type `json_schema`, and no other")
        if self.json_schema:
            return schema(self.json_schema.with_description(), param, self.json_schema.strict)
        return schema(ANY_OBJECT, param) if self.type == "json_object" else None


class StructuredOutputs(RequestModel):
    """vLLM's spelling."""

    UNSUPPORTED = {
        "grammar": (),
        "structural_tag": (),
        "whitespace_pattern": (),
        "disable_any_whitespace": (False,),
    }

    regex: str | None = None
    choice: Options | None = None
    definition: Json | str | None = Field(None, alias="json")
    json_object: bool = False


class ConstrainedParameters(Parameters):
    regex: str | None = None
    choices: Options | None = None
    # vLLM's spellings, old and new.
    guided_regex: str | None = None
    guided_choice: Options | None = None
    guided_json: Json | str | None = None
    structured_outputs: StructuredOutputs = StructuredOutputs()
    json_schema: str | None = None  # SGLang's

    def constraint(self, own: Constraint | None) -> Constraint | None:
        """`own` is the constraint in the endpoint's own field, such as `response_format`."""
        nested = self.structured_outputs
        return only_one(
            own,
            regex(self.regex, "regex"),
            choices(self.choices, "choices"),
            regex(self.guided_regex, "guided_regex"),
            choices(self.guided_choice, "guided_choice"),
            schema(self.guided_json, "guided_json"),
            regex(nested.regex, "structured_outputs.regex"),
            choices(nested.choice, "structured_outputs.choice"),
            schema(nested.definition, "structured_outputs.json"),
            schema(ANY_OBJECT if nested.json_object else None, "structured_outputs.json_object"),
            schema(self.json_schema, "json_schema"),
        )
