"""The inputs of a job that embeds or classifies, as token ids."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import msgspec

from radixq_shared.errors import RequestError
from radixq_shared.jobs import JobRequest, TextPrompt
from radixq_worker.inputs.truncation.limit import PromptLimit
from radixq_worker.models.pooling import Pooling

if TYPE_CHECKING:  # it imports torch, which nothing else here needs
    from radixq_worker.inputs.prompts import EncodedPrompt, PromptEncoder


def encode_inputs(
    job: JobRequest,
    pooling: Pooling,
    encoder: "PromptEncoder",
    tenant: str,
    limit: PromptLimit | None = None,
) -> Iterator["EncodedPrompt"]:
    if job.dimensions and job.dimensions > pooling.width:
        message = f"`dimensions` is more than the {pooling.width} that this model has."
        raise RequestError(message, code="invalid_value", param="dimensions")
    for index, prompt in enumerate(job.prompts):
        if isinstance(prompt, TextPrompt):
            prompt = TextPrompt(pooling.prefix + prompt.text)
        try:
            encoded = encoder.encode(prompt, {}, tenant, limit=limit)
        except RequestError as error:
            failure = msgspec.structs.replace(error.failure, param=f"prompts[{index}]")
            raise RequestError.from_failure(failure) from error
        length = len(encoded.token_ids)
        while length > 1 and encoded.token_ids[length - 1] == pooling.pad_token_id:
            length -= 1
        yield replace(encoded, token_ids=encoded.token_ids[:length])
