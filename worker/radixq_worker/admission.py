"""The last check before the engine, where an index out of range would end every request."""

import hashlib
from collections.abc import Iterable

from radixq_shared.broker import Lane
from radixq_shared.errors import RequestError
from radixq_shared.jobs import ChatPrompt
from radixq_shared.store.jobs import Claim
from radixq_worker.engine.protocol import Capacity, Request
from radixq_worker.prompts import EncodedPrompt


def engine_request(
    claim: Claim,
    index: int,
    prompt: EncodedPrompt,
    capacity: Capacity,
    vocab_size: int,
    eos_token_ids: frozenset[int],
) -> Request:
    """The request for a job's prompt number `index`, or a `RequestError`."""
    sampling = claim.request.sampling
    param = "messages" if isinstance(claim.request.prompts[index], ChatPrompt) else "prompt"
    if not prompt.token_ids:
        raise RequestError("The prompt is empty.", code="invalid_value", param=param)
    _require_in_vocabulary(prompt.token_ids, vocab_size, param)
    _require_in_vocabulary(sampling.logit_bias, vocab_size, "logit_bias")
    _require_in_vocabulary(sampling.stop_token_ids, vocab_size, "stop_token_ids")
    room = _room_for_answer(prompt, capacity, param)
    if sampling.min_tokens > room:
        message = f"`min_tokens` is more than the {room} tokens that fit after the prompt."
        raise RequestError(message, code="context_length_exceeded", param="min_tokens")

    # Without a seed the job's id serves as one, so that another attempt draws the same tokens.
    name = f"{claim.job_id}/{index}".encode()
    fallback_seed = int.from_bytes(hashlib.blake2b(name, digest_size=7).digest())
    ends = frozenset() if sampling.ignore_eos else eos_token_ids
    return Request(
        first_id=0,
        token_ids=prompt.token_ids,
        images=prompt.images,
        max_tokens=min(sampling.max_tokens or room, room),
        sampling=sampling,
        stop_token_ids=ends.union(sampling.stop_token_ids),
        seed=fallback_seed if sampling.seed is None else sampling.seed,
        tenant=claim.tenant,
        background=claim.lane == Lane.BATCH,
    )


def _require_in_vocabulary(token_ids: Iterable[int], size: int, param: str) -> None:
    for token_id in (min(token_ids, default=0), max(token_ids, default=0)):
        if not 0 <= token_id < size:
            raise RequestError(
                f"`{param}` has the token id {token_id}, but this model's ids are 0 to {size - 1}.",
                code="invalid_value",
                param=param,
            )


def _room_for_answer(prompt: EncodedPrompt, capacity: Capacity, param: str) -> int:
    length, limit = len(prompt.token_ids), min(capacity.context_length, capacity.kv_tokens)
    if length < limit:
        return limit - length
    holder = "This model's context" if limit == capacity.context_length else "The worker's KV cache"
    in_images = sum(image.end - image.start for image in prompt.images)
    detail = f" ({in_images} of them for images)" if in_images else ""
    raise RequestError(
        f"{holder} holds {limit} tokens, but the prompt has {length}{detail} and the answer needs "
        "at least one more.",
        code="context_length_exceeded",
        param=param,
    )
