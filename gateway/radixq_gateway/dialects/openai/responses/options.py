"""The `text` and `reasoning` of a Responses request."""

from typing import Literal

from radixq_gateway.dialects.openai.constraints import ANY_OBJECT, NamedSchema
from radixq_gateway.translation.constraints import schema
from radixq_gateway.translation.draft import Json
from radixq_gateway.translation.models import RequestModel
from radixq_shared.errors import refuse
from radixq_shared.jobs import Constraint, ReasoningEffort

Summary = Literal["auto", "concise", "detailed", "none"]

# No open model has a setting for verbosity, so it is asked in words.
_VERBOSITY = {
    "low": "Keep your answers short.",
    "medium": None,
    "high": "Give thorough, detailed answers.",
}


class TextFormat(NamedSchema):
    type: Literal["text", "json_object", "json_schema"] = "text"

    def constraint(self) -> Constraint | None:
        if (self.type == "json_schema") != ("definition" in self.model_fields_set):
            refuse("text.format.schema", "goes with the type `json_schema`, and no other")
        if self.type == "json_schema":
            return schema(self.with_description(), "text.format", self.strict)
        return schema(ANY_OBJECT, "text.format") if self.type == "json_object" else None

    def echoed(self) -> Json:
        is_schema = self.type == "json_schema"
        return self.model_dump(by_alias=True, include=None if is_schema else {"type"})


class TextOptions(RequestModel):
    format: TextFormat = TextFormat()
    verbosity: Literal["low", "medium", "high"] = "medium"

    @property
    def instruction(self) -> str | None:
        return _VERBOSITY[self.verbosity]

    def echoed(self) -> Json:
        given = self.model_dump(include={"verbosity"}, exclude_unset=True)
        return {"format": self.format.echoed()} | given


class Reasoning(RequestModel):
    UNSUPPORTED = {
        "enabled": (True,),  # OpenRouter's, like the next two
        "exclude": (False,),
        "max_tokens": (),
        "experimental": ({},),
        "mode": ("standard",),
    }

    effort: ReasoningEffort | None = None
    summary: Summary | None = None
    generate_summary: Summary | None = None  # its older name

    @property
    def wanted_summary(self) -> Summary | None:
        summary = self.summary or self.generate_summary
        return None if summary == "none" else summary

    def echoed(self) -> Json:
        return {"effort": self.effort, "summary": self.wanted_summary}
