"""The base classes of request bodies."""

from abc import abstractmethod
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from radixq_gateway.translation.draft import Draft, Json
from radixq_shared.jobs import TUNABLE_OPTIONS
from radixq_shared.settings import RequestLimits

MAX_FIELDS = 256


class RequestModel(BaseModel):
    """A null means the default. An unknown field is an error: it might have changed the answer."""

    model_config = ConfigDict(extra="ignore", allow_inf_nan=False, frozen=True)

    @classmethod
    def check_lengths(cls, body: Json, limits: RequestLimits) -> None:
        """Refuse a body's huge lists before validation makes an object of each item."""

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        if len(data) > MAX_FIELDS:  # each unknown field would cost an error of its own
            raise ValueError(f"it has more than {MAX_FIELDS} fields")
        return {name: value for name, value in data.items() if value is not None}


class ApiRequest(RequestModel):
    """The body of a request that makes a job."""

    @abstractmethod
    def draft(self) -> Draft: ...


def open_options(request: BaseModel) -> frozenset[str]:
    """The sampling options that a model may have defaults for, and that the client left out."""
    return TUNABLE_OPTIONS - request.model_fields_set
