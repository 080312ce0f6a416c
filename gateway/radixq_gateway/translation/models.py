"""The base classes of request bodies, with the rule for their fields."""

from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, ValidationInfo, model_validator
from pydantic_core import PydanticCustomError

from radixq_gateway.translation.draft import Draft, Json
from radixq_gateway.translation.unknown_fields import intended_field
from radixq_shared.jobs import TUNABLE_OPTIONS
from radixq_shared.settings import RequestLimits

MAX_FIELDS = 256
REFUSED_FIELD = "refused_field"  # the type of a validation error

# Fields that would change the answer, each with the values that ask for nothing.
Unsupported = Mapping[str, tuple[object, ...]]


class RequestModel(BaseModel):
    """An object in a request, at any depth. A null means the default.

    A field that the class does not declare is refused if it is `UNSUPPORTED`, or is a near miss of
    a known field. Any other is ignored, and the client is told so.
    """

    model_config = ConfigDict(extra="ignore", allow_inf_nan=False, frozen=True)

    UNSUPPORTED: ClassVar[Unsupported] = {}
    # Groups of names for one thing, from which a refusal suggests the one that is declared here.
    SYNONYMS: ClassVar[Sequence[Sequence[str]]] = ()
    # Fields of radixq's own answers that clients send back. They are ignored without a word.
    ECHOED: ClassVar[Collection[str]] = ()

    @classmethod
    def check_lengths(cls, body: Json, limits: RequestLimits) -> None:
        """Refuse a body's huge lists before validation makes an object of each item."""

    @classmethod
    @cache
    def declared_fields(cls) -> frozenset[str]:
        return frozenset(field.alias or name for name, field in cls.model_fields.items())

    @classmethod
    @cache
    def known_fields(cls) -> frozenset[str]:
        return cls.declared_fields().union(cls.UNSUPPORTED)

    @model_validator(mode="before")
    @classmethod
    def _apply_field_rule(cls, data: Any, info: ValidationInfo) -> Any:
        if not isinstance(data, dict):
            return data
        if len(data) > MAX_FIELDS:
            raise ValueError(f"it has more than {MAX_FIELDS} fields")
        given = {name: value for name, value in data.items() if value is not None}
        declared = cls.declared_fields()
        if not given.keys() <= declared:
            for name in given:
                if name not in declared and cls._is_unknown(name, given) and info.context:
                    info.context.add(cls, name, data)
        return given

    @classmethod
    def _is_unknown(cls, name: str, given: Json) -> bool:
        """Raises if the undeclared field must be refused."""
        if name in cls.ECHOED:
            return False
        if name in cls.UNSUPPORTED:
            if given[name] in cls.UNSUPPORTED[name]:
                return False
            synonyms = (each for group in cls.SYNONYMS if name in group for each in group)
            ours = next((each for each in synonyms if each in cls.declared_fields()), None)
            problem = f"is not supported here. Use `{ours}`." if ours else "is not supported."
            raise _refusal(name, "unsupported_parameter", problem)
        if intended := intended_field(name, cls.declared_fields(), cls.known_fields(), given):
            problem = f"is not a known parameter. Did you mean `{intended}`?"
            raise _refusal(name, "unknown_parameter", problem)
        return True


def _refusal(field: str, code: str, problem: str) -> PydanticCustomError:
    """A validation error, so that pydantic adds the location of the field's object."""
    details = {"field": field, "code": code, "problem": problem}
    return PydanticCustomError(REFUSED_FIELD, "{problem}", details)


class ApiRequest(RequestModel):
    """The body of a request that makes a job."""

    @abstractmethod
    def draft(self) -> Draft: ...


def open_options(request: BaseModel) -> frozenset[str]:
    """The sampling options that a model may have defaults for, and that the client left out."""
    return TUNABLE_OPTIONS - request.model_fields_set


def common_options(request: BaseModel) -> dict[str, Any]:
    """The arguments of `Sampling` that all dialects name as it does."""
    names = (*TUNABLE_OPTIONS, "logit_bias", "ignore_eos")
    options = {name: getattr(request, name) for name in names}
    return options | {"top_k": max(options["top_k"], 0)}  # -1 also turns it off
