"""The limit on how much one job may generate, since its worker holds all of the result."""

from msgspec.structs import replace

from radixq_shared.errors import RequestError
from radixq_shared.jobs import JobRequest, Sampling


def values_per_token(sampling: Sampling) -> int:
    """In proportion to a worker's memory."""
    return 1 if sampling.top_logprobs is None else 4 + sampling.top_logprobs


def within_result_limit(request: JobRequest, context_length: int, limit: int) -> JobRequest:
    """A request that names no length gets the longest that fits. Any other may be refused."""
    sampling = request.sampling
    longest = limit // (request.num_choices * values_per_token(sampling))
    if longest >= context_length:
        return request
    wanted = max(sampling.min_tokens, 1) if sampling.max_tokens is None else sampling.max_tokens
    if wanted > longest:
        message = (
            f"The result could pass --max-result-values, which is {limit}. With this many choices "
            f"and logprobs, each choice may have {longest} tokens, not {wanted}. "
            "Ask for fewer tokens, choices or logprobs."
        )
        raise RequestError(message, code="limit_exceeded", param="max_tokens")
    if sampling.max_tokens is None:
        return replace(request, length_cap=longest)
    return request
