"""What OpenAI's chat and text completions have in common."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field, model_validator

from radixq_gateway.dialects.base import ApiRequest, Json, Strict
from radixq_shared.errors import refuse
from radixq_shared.jobs import Failure, Sampling, Usage

MAX_TOP_LOGPROBS = 20

Count = Annotated[int, Field(ge=0, lt=2**31)]
TokenId = Count
MaxTokens = Annotated[int, Field(ge=1, lt=2**31)]
Penalty = Annotated[float, Field(ge=-2, le=2)]
Metadata = Annotated[
    dict[Annotated[str, Field(max_length=64)], Annotated[str, Field(max_length=512)]],
    Field(max_length=16, fail_fast=True),
]
StopStrings = Annotated[
    list[Annotated[str, Field(max_length=1000)]],
    Field(fail_fast=True),
    BeforeValidator(
        lambda value: [value] if isinstance(value, str) else value,
        json_schema_input_type=str | list[str],
    ),
]


class StreamOptions(Strict):
    include_usage: bool = False
    include_obfuscation: bool = False  # padding against eavesdroppers; none is added


class Parameters(ApiRequest):
    # Parameters that radixq does not implement, with the values that ask for nothing.
    UNSUPPORTED: ClassVar[Mapping[str, tuple[object, ...]]] = {}

    model: Annotated[str, Field(max_length=1000)]
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    store: bool = True
    n: Annotated[int, Field(ge=1)] = 1
    min_tokens: Count = 0
    temperature: Annotated[float, Field(ge=0, le=2)] = 1
    top_p: Annotated[float, Field(ge=0, le=1)] = 1
    top_k: Annotated[int, Field(ge=-1, lt=2**31)] = 0
    min_p: Annotated[float, Field(ge=0, le=1)] = 0
    seed: Annotated[int, Field(ge=-(2**63), lt=2**63)] | None = None
    frequency_penalty: Penalty = 0
    presence_penalty: Penalty = 0
    repetition_penalty: Annotated[float, Field(ge=0.01, le=100)] = 1
    logit_bias: Annotated[
        dict[TokenId, Annotated[float, Field(ge=-100, le=100)]],
        Field(max_length=1024, fail_fast=True),
    ] = Field(default_factory=dict)
    stop: StopStrings = Field(default_factory=list)
    stop_token_ids: Annotated[list[TokenId], Field(max_length=1024, fail_fast=True)] = Field(
        default_factory=list
    )
    ignore_eos: bool = False
    user: str = ""  # names the end user, and changes no answer

    @model_validator(mode="before")
    @classmethod
    def _refuse_unsupported(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        for name, harmless in cls.UNSUPPORTED.items():
            if data.get(name) is not None and data[name] not in harmless:
                refuse(name, "is not supported", code="unsupported_parameter")
        return {name: value for name, value in data.items() if name not in cls.UNSUPPORTED}

    def sampling(self, max_tokens: int | None, top_logprobs: int | None) -> Sampling:
        if max_tokens is not None and self.min_tokens > max_tokens:
            refuse("min_tokens", f"is more than the {max_tokens} tokens that the answer may have")
        return Sampling(
            n=self.n,
            max_tokens=max_tokens,
            min_tokens=self.min_tokens,
            temperature=self.temperature,
            top_p=self.top_p,
            top_k=max(self.top_k, 0),
            min_p=self.min_p,
            seed=self.seed,
            frequency_penalty=self.frequency_penalty,
            presence_penalty=self.presence_penalty,
            repetition_penalty=self.repetition_penalty,
            logit_bias=self.logit_bias,
            stop=[stop for stop in self.stop if stop],
            stop_token_ids=self.stop_token_ids,
            ignore_eos=self.ignore_eos,
            top_logprobs=top_logprobs,
        )


def usage(counts: Usage) -> Json:
    return {
        "prompt_tokens": counts.prompt_tokens,
        "completion_tokens": counts.completion_tokens,
        "total_tokens": counts.prompt_tokens + counts.completion_tokens,
        "prompt_tokens_details": {"cached_tokens": counts.cached_tokens},
    }


def error_body(failure: Failure) -> Json:
    kind = "server_error" if failure.status >= 500 else "invalid_request_error"
    if failure.status == 429:
        kind = "rate_limit_error"
    fields = {"message": failure.message, "type": kind, "param": failure.param}
    return {"error": fields | {"code": failure.code}}


def token_text(token: bytes) -> str:
    """As OpenAI spells a token, also one that is only part of a character."""
    try:
        return token.decode()
    except UnicodeDecodeError:
        return "bytes:" + "".join(f"\\x{byte:02x}" for byte in token)
