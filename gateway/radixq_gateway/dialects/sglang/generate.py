"""SGLang's /generate."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from radixq_gateway.dialects.openai.errors import Error, error_body
from radixq_gateway.dialects.sglang.schemas import Generated, GeneratedSoFar
from radixq_gateway.dialects.vendor_fields import ANSWER_CHANGING, SYNONYMS
from radixq_gateway.translation.constraints import only_one, regex, schema
from radixq_gateway.translation.draft import Draft, DraftPrompt, ImageSource, Json, TextDraft
from radixq_gateway.translation.endpoint import Body, Endpoint, EventSchema, JobInfo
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
    TokenIds,
    TopK,
    TopLogprobs,
)
from radixq_gateway.translation.json_pieces import lazy_map
from radixq_gateway.translation.limits import enforce, list_length
from radixq_gateway.translation.models import ApiRequest, RequestModel, common_options, open_options
from radixq_gateway.translation.sse import data_event
from radixq_shared.deltas import Delta
from radixq_shared.errors import refuse
from radixq_shared.jobs import (
    Candidate,
    Choice,
    Echo,
    EchoRequest,
    Failure,
    Outcome,
    Sampling,
    TokenLogprobs,
    TokenPrompt,
)
from radixq_shared.settings import RequestLimits

IMAGE_MARKER = "<image>"


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Texts = Annotated[list[str], Field(fail_fast=True)]


class SamplingParams(RequestModel):
    UNSUPPORTED = ANSWER_CHANGING
    SYNONYMS = SYNONYMS

    max_new_tokens: Count = 128
    min_new_tokens: Count = 0
    n: Annotated[int, Field(ge=1)] = 1
    stop: StopStrings = []
    stop_token_ids: StopTokenIds = []
    temperature: Annotated[float, Field(ge=0, le=100)] = 1
    top_p: Probability = 1
    top_k: TopK = -1
    min_p: Probability = 0
    sampling_seed: Seed | None = None
    frequency_penalty: Penalty = 0
    presence_penalty: Penalty = 0
    repetition_penalty: RepetitionPenalty = 1
    logit_bias: LogitBias = {}
    ignore_eos: bool = False
    regex: str | None = None
    json_schema: str | None = None
    skip_special_tokens: bool = True
    spaces_between_special_tokens: bool = True  # it means nothing to a fast tokenizer

    def sampling(self, top_logprobs: int | None) -> Sampling:
        if self.min_new_tokens > self.max_new_tokens:
            refuse("sampling_params.min_new_tokens", "is more than `max_new_tokens`")
        return Sampling(
            n=self.n,
            max_tokens=self.max_new_tokens,
            min_tokens=self.min_new_tokens,
            seed=self.sampling_seed,
            stop=[stop for stop in self.stop if stop],
            stop_token_ids=self.stop_token_ids,
            top_logprobs=top_logprobs,
            show_control_tokens=not self.skip_special_tokens,
            **common_options(self),
        )


class GenerateRequest(ApiRequest):
    UNSUPPORTED = ANSWER_CHANGING
    SYNONYMS = [["sampling_params", *SamplingParams.model_fields], *SYNONYMS]

    model: ModelName = ""  # the client names none; the route finds it
    text: str | Texts | None = None
    input_ids: TokenIds | Annotated[list[TokenIds], Field(fail_fast=True)] | None = None
    image_data: Annotated[Texts, BeforeValidator(_as_list, json_schema_input_type=str | Texts)] = []
    sampling_params: SamplingParams = SamplingParams()
    stream: bool = False
    return_logprob: bool = False
    logprob_start_len: Annotated[int, Field(ge=-1, lt=2**31)] | None = None
    top_logprobs_num: TopLogprobs = 0
    return_text_in_logprobs: bool = False

    @classmethod
    def check_lengths(cls, body: Json, limits: RequestLimits) -> None:
        enforce(limits, "max_images", list_length(body.get("image_data")), "image_data")
        if isinstance(params := body.get("sampling_params"), dict):
            stops = list_length(params.get("stop"))
            enforce(limits, "max_stop_strings", stops, "sampling_params.stop")

    def draft(self) -> Draft:
        params, (items, is_list) = self.sampling_params, self._items()
        sampling = params.sampling(self.top_logprobs_num if self.return_logprob else None)
        constraint = only_one(
            regex(params.regex, "sampling_params.regex"),
            schema(params.json_schema, "sampling_params.json_schema"),
        )
        images = [] if self._asks_for_unconditional_scores(is_list) else self.image_data
        if images and self.input_ids is not None:
            refuse("image_data", "has no place among `input_ids`. Send the prompt as `text`")
        return Draft(
            model=self.model,
            prompts=_prompts(items, [ImageSource("image_data", i) for i in images], is_list),
            sampling=sampling,
            stream=self.stream,
            constraint=constraint,
            echo=EchoRequest(scores_from=self._scores_from()),
            options={"is_list": is_list or params.n > 1, "spell": self.return_text_in_logprobs},
            open_options=open_options(params),
        )

    def _items(self) -> tuple[list[Any], bool]:
        if (self.text is None) == (self.input_ids is None):
            refuse("text", "or `input_ids` is required, and not both")
        given = self.text if self.input_ids is None else self.input_ids
        if not given:
            refuse("text" if self.input_ids is None else "input_ids", "is empty")
        if isinstance(given, str) or isinstance(given[0], int):
            return [given], False
        return given, True

    def _asks_for_unconditional_scores(self, is_list: bool) -> bool:
        """This is how SGLang's client scores a `select`'s choices without their context.

        It attaches the program's image to every request, and this one must not see it.
        """
        only_scores = self.return_logprob and self.sampling_params.max_new_tokens == 0
        is_whole_list = is_list and self.input_ids is not None and self.logprob_start_len is None
        return only_scores and is_whole_list and len(self.image_data) == 1

    def _scores_from(self) -> int | None:
        """Scores begin after the start: the client does arithmetic on the first, so no null."""
        if not self.return_logprob or self.logprob_start_len == -1:
            return None
        return 0 if self.logprob_start_len is None else self.logprob_start_len + 1


def _prompts(items: list[Any], images: list[ImageSource], is_list: bool) -> list[DraftPrompt]:
    if not is_list or len(images) <= 1:
        return [_prompt(item, images) for item in items]
    if len(images) != len(items):
        refuse("image_data", "must be one image, or one for each text")
    return [_prompt(item, [image]) for item, image in zip(items, images, strict=True)]


def _prompt(item: str | list[int], images: list[ImageSource]) -> DraftPrompt:
    if not isinstance(item, str):
        return TokenPrompt(item)
    if not (markers := item.count(IMAGE_MARKER)):
        return TextDraft(IMAGE_MARKER * len(images) + item, images)
    if images and markers != len(images):
        refuse("image_data", f"has {len(images)} images for {markers} {IMAGE_MARKER} markers")
    return TextDraft(item, images)


def _body(job: JobInfo, outcome: Outcome) -> Body:
    if job.options["is_list"] or not outcome.choices:
        return lazy_map(partial(_answer, job), outcome.choices)
    return _answer(job, outcome.choices[0])


def _answer(job: JobInfo, choice: Choice) -> Json:
    meta = _meta_info(job, choice.echo, len(choice.token_ids))
    if choice.finish_reason == "length":
        meta["finish_reason"] = {"type": "length", "length": len(choice.token_ids)}
    else:
        meta["finish_reason"] = {"type": choice.finish_reason or "abort"}
    if choice.logprobs is not None:
        scores = choice.echo.logprobs if choice.echo else []
        known = [e.chosen.logprob for e in scores if e.chosen.logprob is not None]
        meta["normalized_prompt_logprob"] = fmean(known) if known else None
        meta |= _logprobs("input", scores, job.options["spell"])
        meta |= _logprobs("output", choice.logprobs, job.options["spell"])
    return {"text": choice.text, "output_ids": choice.token_ids, "meta_info": meta}


def _meta_info(job: JobInfo, echo: Echo | None, completion_tokens: int) -> Json:
    return {
        "id": job.id,
        "prompt_tokens": echo.num_tokens if echo else 0,
        "cached_tokens": echo.cached_tokens if echo else 0,
        "completion_tokens": completion_tokens,
        "finish_reason": None,
    }


def _logprobs(side: str, entries: Sequence[TokenLogprobs], spell: bool) -> Json:
    def row(each: Candidate, id: int) -> list[Any]:
        return [each.logprob, id, each.token.decode(errors="replace") if spell else None]

    def top(entry: TokenLogprobs) -> list[list[Any]] | None:
        return [row(*each) for each in zip(entry.top, entry.token_ids[1:], strict=True)] or None

    return {
        f"{side}_token_logprobs": lazy_map(lambda e: row(e.chosen, e.token_ids[0]), entries),
        f"{side}_top_logprobs": lazy_map(top, entries),
    }


@dataclass
class _SoFar:
    text: str = ""
    echo: Echo | None = None
    token_ids: list[int] = field(default_factory=list)
    logprobs: list[TokenLogprobs] = field(default_factory=list)


class _Stream:
    """Every event has all of a choice's text so far. Only its last has the logprobs."""

    def __init__(self, job: JobInfo) -> None:
        self._job = job
        self._choices: defaultdict[int, _SoFar] = defaultdict(_SoFar)

    def start(self) -> Iterator[bytes]:
        return iter(())

    def advance(self, delta: Delta) -> Iterator[bytes]:
        so_far = self._choices[delta.choice]
        so_far.text += delta.text
        so_far.echo = so_far.echo or delta.echo
        so_far.token_ids += delta.token_ids
        so_far.logprobs += delta.logprobs or ()
        if delta.finish_reason:
            logprobs = None if delta.logprobs is None else so_far.logprobs
            whole = Choice(
                so_far.text, so_far.token_ids, logprobs, delta.finish_reason, echo=so_far.echo
            )
            yield data_event(_answer(self._job, whole) | {"index": delta.choice})
        elif delta.text:
            meta = _meta_info(self._job, so_far.echo, len(so_far.token_ids))
            yield data_event({"text": so_far.text, "meta_info": meta, "index": delta.choice})

    def finish(self, outcome: Outcome) -> Iterator[bytes]:
        if outcome.error:  # it has no text, which makes the client raise
            yield data_event(error_body(outcome.error))
        yield b"data: [DONE]\n\n"

    def interrupt(self, failure: Failure) -> bytes:
        return data_event(error_body(failure))


GENERATE = Endpoint(
    path="/generate",
    id_prefix="gen-",
    request=GenerateRequest,
    params={
        "prompts": "text",  # also when the request has `input_ids` instead
        "n": "sampling_params.n",
        "num_choices": "sampling_params.n",
        "stop": "sampling_params.stop",
        "top_logprobs": "top_logprobs_num",
        "max_tokens": "sampling_params.max_new_tokens",
        "min_tokens": "sampling_params.min_new_tokens",
        "stop_token_ids": "sampling_params.stop_token_ids",
        "ignore_eos": "sampling_params.ignore_eos",
    },
    body=_body,
    body_schema=Generated | list[Generated],
    stream=_Stream,
    event_schema=EventSchema(GeneratedSoFar | Error, sentinel="[DONE]"),
)
