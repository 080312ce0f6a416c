"""SGLang's response bodies, for /openapi.json. A field with a default may be absent."""

from typing import Literal

from pydantic import BaseModel

Score = tuple[float | None, int, str | None]  # a token's logprob, id and text


class GenerateFinish(BaseModel):
    type: Literal["stop", "length", "abort"]
    length: int = 0


class MetaInfo(BaseModel):
    id: str
    prompt_tokens: int
    cached_tokens: int
    completion_tokens: int
    finish_reason: GenerateFinish | None
    normalized_prompt_logprob: float | None = None
    input_token_logprobs: list[Score] = []
    input_top_logprobs: list[list[Score] | None] = []
    output_token_logprobs: list[Score] = []
    output_top_logprobs: list[list[Score] | None] = []


class Generated(BaseModel):
    text: str
    output_ids: list[int]
    meta_info: MetaInfo


class GeneratedSoFar(BaseModel):
    index: int
    text: str
    output_ids: list[int] = []
    meta_info: MetaInfo


class ModelInfo(BaseModel):
    model_path: str
    served_model_name: str
    context_length: int
    is_generation: bool
    has_image_understanding: bool


class Flushed(BaseModel):
    flushed: str
