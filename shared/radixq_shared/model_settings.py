"""The values that `radixq models` and its admin routes take."""

from decimal import Decimal
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field

from radixq_shared.jobs import Task

_YEAR = 365 * 86_400


def _as_written(value: Any) -> Any:
    """A float's shortest spelling is what its JSON said."""
    return repr(value) if isinstance(value, float) else value


_Exact = BeforeValidator(_as_written)
Price = Annotated[Decimal, Field(ge=0, le=10**6, decimal_places=6), _Exact]
Percent = Annotated[Decimal, Field(ge=0, le=100, decimal_places=2), _Exact]
Count = Annotated[int, Field(ge=0, le=10**6)]
Seconds = Annotated[float, Field(ge=1, le=_YEAR)]


class ModelSettings(BaseModel):
    """A null restores the default, which `Declaration` has."""

    input_price: Price | None = None
    cached_price: Price | None = None
    output_price: Price | None = None
    batch_discount: Percent | None = None
    task: Task | None = None
    cold_start_timeout: Seconds | None = None
    idle_time: Seconds | None = None
    min_workers: Count | None = None
    max_workers: Annotated[Count, Field(ge=1)] | None = None
    jobs_per_worker: Annotated[Count, Field(ge=1)] | None = None
