"""The parameters of all of OpenAI's requests that generate text."""

from typing import Annotated

from pydantic import Field

from radixq_gateway.dialects.vendor_fields import ANSWER_CHANGING, SYNONYMS
from radixq_gateway.translation.draft import Json
from radixq_gateway.translation.fields import (
    Count,
    LogitBias,
    ModelName,
    Penalty,
    Probability,
    RepetitionPenalty,
    Seed,
    StopStrings,
    StopTokenIds,
    TopK,
)
from radixq_gateway.translation.limits import enforce, list_length
from radixq_gateway.translation.models import ApiRequest, RequestModel, common_options
from radixq_shared.errors import refuse
from radixq_shared.jobs import Sampling
from radixq_shared.settings import RequestLimits

# The names of a draft's fields in OpenAI's requests; see `Endpoint.params`.
PARAMS = {
    "keep_content": "store",
    "template_variables": "chat_template_kwargs",
    "top_logprobs": "logprobs",
}

Metadata = Annotated[
    dict[Annotated[str, Field(max_length=64)], Annotated[str, Field(max_length=512)]],
    Field(max_length=16, fail_fast=True),
]


class StreamOptions(RequestModel):
    include_usage: bool = False
    continuous_usage_stats: bool = False
    include_obfuscation: bool = False  # padding against eavesdroppers; none is added

    def for_chunks(self) -> Json:
        """As a job's options, which `ChunkStream` reads."""
        is_continuous = self.include_usage and self.continuous_usage_stats
        continuous = {"continuous_usage": True} if is_continuous else {}
        return {"include_usage": self.include_usage} | continuous


class Parameters(ApiRequest):
    UNSUPPORTED = ANSWER_CHANGING
    SYNONYMS = SYNONYMS

    model: ModelName
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    store: bool = True
    n: Annotated[int, Field(ge=1)] = 1
    min_tokens: Count = 0
    temperature: Annotated[float, Field(ge=0, le=2)] = 1
    top_p: Probability = 1
    top_k: TopK = 0
    min_p: Probability = 0
    seed: Seed | None = None
    frequency_penalty: Penalty = 0
    presence_penalty: Penalty = 0
    repetition_penalty: RepetitionPenalty = 1
    logit_bias: LogitBias = Field(default_factory=dict)
    stop: StopStrings = Field(default_factory=list)
    stop_token_ids: StopTokenIds = Field(default_factory=list)
    ignore_eos: bool = False
    skip_special_tokens: bool = True
    user: str = ""  # names the end user, and changes no answer

    @classmethod
    def check_lengths(cls, body: Json, limits: RequestLimits) -> None:
        enforce(limits, "max_stop_strings", list_length(body.get("stop")), "stop")

    def sampling(self, max_tokens: int | None, top_logprobs: int | None) -> Sampling:
        if max_tokens is not None and self.min_tokens > max_tokens:
            refuse("min_tokens", f"is more than the {max_tokens} tokens that the answer may have")
        return Sampling(
            n=self.n,
            max_tokens=max_tokens,
            min_tokens=self.min_tokens,
            seed=self.seed,
            stop=[stop for stop in self.stop if stop],
            stop_token_ids=self.stop_token_ids,
            top_logprobs=top_logprobs,
            show_control_tokens=not self.skip_special_tokens,
            **common_options(self),
        )
