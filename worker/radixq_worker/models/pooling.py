"""How a model turns a prompt into a vector."""

from enum import StrEnum

from msgspec import Struct

from radixq_shared.jobs import Task


class Mode(StrEnum):
    LAST = "lasttoken"
    MEAN = "mean"
    WEIGHTED_MEAN = "weightedmean"  # each token is weighted by its position, counted from 1


class PoolingActivation(StrEnum):
    NONE = "none"
    UNIT_LENGTH = "unit length"
    SOFTMAX = "softmax"
    SIGMOID = "sigmoid"


class Pooling(Struct, frozen=True, kw_only=True):
    task: Task
    width: int
    activation: PoolingActivation
    mode: Mode = Mode.LAST
    prefix: str = ""  # goes before every text
    labels: tuple[str, ...] = ()
    pad_token_id: int | None = None  # a classifier reads the last token that is not padding
