"""How a model's authors recommend sampling from it."""

from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from radixq_shared.errors import CommandError
from radixq_worker.models.loading.hub import read_json

_Probability = Annotated[float, Meta(ge=0, le=1)]
_Penalty = Annotated[float, Meta(ge=-2, le=2)]


class _Recommended(Struct):
    """The ranges are those that a request may ask for."""

    do_sample: bool | None = None
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    top_p: _Probability | None = None
    top_k: Annotated[int, Meta(ge=-1, lt=2**31)] | None = None
    min_p: _Probability | None = None
    repetition_penalty: Annotated[float, Meta(ge=0.01, le=100)] | None = None
    presence_penalty: _Penalty | None = None
    frequency_penalty: _Penalty | None = None


def read_sampling_defaults(folder: Path) -> dict[str, float | int]:
    """The options that generation_config.json gives, by their names in `Sampling`."""
    path = folder / "generation_config.json"
    try:
        recommended = msgspec.convert(read_json(path), _Recommended, strict=False)
    except msgspec.ValidationError as error:
        raise CommandError(f"{path} is invalid: {error}.") from error
    given = {k: v for k, v in msgspec.structs.asdict(recommended).items() if v is not None}
    if given.pop("do_sample", None) is False:
        given["temperature"] = 0.0
    if given.get("top_k") == -1:
        given["top_k"] = 0
    return given
