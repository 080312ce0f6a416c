"""OpenAI's /v1/completions."""

from collections.abc import Iterator, Sequence

from radixq_gateway.dialects.openai import schemas
from radixq_gateway.dialects.openai.chunks import ChunkStream, chunk_events
from radixq_gateway.dialects.openai.constraints import ConstrainedParameters, ResponseFormat
from radixq_gateway.dialects.openai.output import envelope, token_text, usage
from radixq_gateway.dialects.openai.parameters import PARAMS
from radixq_gateway.dialects.openai.prompts import Prompts, as_prompt, listed
from radixq_gateway.dialects.openai.truncation import TruncationLength, TruncationSide, truncation
from radixq_gateway.dialects.vendor_fields import ANSWER_CHANGING
from radixq_gateway.translation.draft import Draft, Json
from radixq_gateway.translation.endpoint import Endpoint, JobInfo
from radixq_gateway.translation.fields import CountOrNoLimit, TopLogprobs
from radixq_gateway.translation.json_pieces import lazy_map, lazy_map_indexed
from radixq_gateway.translation.models import open_options
from radixq_shared.deltas import Delta
from radixq_shared.errors import refuse
from radixq_shared.jobs import Choice, EchoRequest, Outcome, TokenLogprobs


class CompletionRequest(ConstrainedParameters):
    UNSUPPORTED = ANSWER_CHANGING | {"add_special_tokens": (True,)}

    prompt: Prompts
    max_tokens: CountOrNoLimit = 16
    echo: bool = False
    response_format: ResponseFormat = ResponseFormat(type="text")
    logprobs: TopLogprobs | None = None
    truncate_prompt_tokens: TruncationLength | None = None
    truncation_side: TruncationSide = "left"

    def draft(self) -> Draft:
        prompts = [as_prompt(item) for item in listed(self.prompt)]
        if not prompts:
            refuse("prompt", "is empty")
        if self.max_tokens == 0 and not self.echo:
            refuse("max_tokens", "can only be 0 with `echo`")
        return Draft(
            model=self.model,
            prompts=prompts,
            sampling=self.sampling(self.max_tokens, self.logprobs),
            stream=self.stream,
            constraint=self.constraint(self.response_format.constraint("response_format")),
            echo=EchoRequest(True, None if self.logprobs is None else 0) if self.echo else None,
            truncation=truncation(self.truncate_prompt_tokens, self.truncation_side),
            options=self.stream_options.for_chunks(),
            open_options=open_options(self),
            keep_content=self.store,
            end_user=self.user,
        )


def _body(job: JobInfo, outcome: Outcome) -> Json:
    choices = lazy_map_indexed(_choice, outcome.choices)
    return envelope(job, "text_completion") | {"choices": choices, "usage": usage(outcome.usage)}


def _chunk_choices(delta: Delta) -> Iterator[Json]:
    if delta.echo or delta.text or delta.logprobs or delta.finish_reason:
        yield _choice(delta.choice, delta)


def _choice(index: int, part: Choice | Delta) -> Json:
    text, scores = (part.echo.text, part.echo.logprobs) if part.echo else ("", [])
    logprobs = None if part.logprobs is None else _logprobs(scores, part.logprobs)
    fields = {"index": index, "text": text + part.text, "logprobs": logprobs}
    return fields | {"finish_reason": part.finish_reason}


def _logprobs(*parts: Sequence[TokenLogprobs]) -> Json:
    return {
        "tokens": lazy_map(lambda entry: token_text(entry.chosen.token), *parts),
        "token_logprobs": lazy_map(lambda entry: entry.chosen.logprob, *parts),
        "top_logprobs": lazy_map(_top_logprobs, *parts),
        "text_offset": lazy_map(lambda entry: entry.text_offset, *parts),
    }


def _top_logprobs(entry: TokenLogprobs) -> Json | None:
    """As at OpenAI, the chosen token is listed even when it is not among the top ones."""
    if entry.chosen.logprob is None:
        return None
    return {token_text(each.token): each.logprob for each in (*entry.top, entry.chosen)}


COMPLETIONS = Endpoint(
    path="/v1/completions",
    id_prefix="cmpl-",
    request=CompletionRequest,
    params=PARAMS | {"prompts": "prompt", "num_choices": "prompt"},
    body=_body,
    body_schema=schemas.Completion,
    stream=lambda job: ChunkStream(job, "text_completion", _chunk_choices),
    event_schema=chunk_events(schemas.CompletionChunk),
)
