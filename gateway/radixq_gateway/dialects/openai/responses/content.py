"""The parts of a message, or of a tool's output."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from radixq_gateway.dialects.openai.responses.items import text_part
from radixq_gateway.dialects.openai.responses.unions import by_type
from radixq_gateway.translation.draft import FileSource, ImageSource, Json, PartSource
from radixq_gateway.translation.models import RequestModel
from radixq_shared.errors import refuse


class InputText(RequestModel):
    ECHOED = {"annotations", "logprobs", "parsed"}

    type: Literal["input_text", "output_text", "text"]
    text: str


class InputRefusal(RequestModel):
    type: Literal["refusal"]
    text: str = Field(alias="refusal")


class InputImage(RequestModel):
    type: Literal["input_image"]
    image_url: str | None = None
    file_id: str | None = None
    detail: Literal["auto", "low", "high", "original"] = "auto"

    def source(self, param: str) -> PartSource:
        if (self.image_url is None) == (self.file_id is None):
            refuse(param, "needs either `image_url` or `file_id`")
        if self.image_url is None:
            return FileSource(param, id=self.file_id, detail=_detail(self), must_be_image=True)
        return ImageSource(param, self.image_url, _detail(self))


class InputFile(RequestModel):
    type: Literal["input_file"]
    file_id: str | None = None
    file_data: str | None = None
    file_url: str | None = None
    filename: str | None = None
    detail: Literal["auto", "low", "high"] = "auto"

    def source(self, param: str) -> PartSource:
        if [self.file_data, self.file_id, self.file_url].count(None) != 2:
            refuse(param, "needs one of `file_data`, `file_id` and `file_url`")
        return FileSource(
            param,
            id=self.file_id,
            data=self.file_data,
            url=self.file_url,
            filename=self.filename,
            detail=self.detail,
        )


def _detail(part: InputImage) -> Literal["low", "auto"]:
    return "low" if part.detail == "low" else "auto"


Content = Annotated[
    InputText | InputRefusal | InputImage | InputFile,
    by_type(InputText, InputRefusal, InputImage, InputFile),
]


def _as_content(content: Any) -> Any:
    if not isinstance(content, str | list):
        raise ValueError("it must be a string or a list of parts")
    return [{"type": "input_text", "text": content}] if isinstance(content, str) else content


Contents = Annotated[
    list[Content],
    Field(fail_fast=True),
    BeforeValidator(_as_content, json_schema_input_type=str | list[Content]),
]


def to_parts(contents: list[Content], param: str) -> list[str | PartSource]:
    return [
        part.text if isinstance(part, InputText | InputRefusal) else part.source(f"{param}[{i}]")
        for i, part in enumerate(contents)
    ]


def listed_parts(contents: list[Content], role: str) -> list[Json]:
    return [
        text_part(part.text, role)
        if isinstance(part, InputText | InputRefusal)
        else part.model_dump(exclude_none=True)
        for part in contents
    ]
