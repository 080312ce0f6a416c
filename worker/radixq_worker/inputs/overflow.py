"""The error for a prompt that does not fit in the context."""

from radixq_shared.errors import RequestError

OVERFLOW_CODE = "context_length_exceeded"
FEWER_IMAGES = "Send fewer images or PDF pages, or lower their `detail`."


def overflow(
    tokens: int,
    context: int,
    param: str,
    *,
    answer: int = 0,
    is_exact: bool = True,
    detail: str = "",
) -> RequestError:
    """`answer` is how many tokens of the `context` must be left for the answer.

    Keep the wording. To know that they should shorten a conversation, clients search it for "prompt
    is too long: N tokens > M maximum", "This model's maximum context length is" and "exceeds the
    context window".
    """
    size = tokens if is_exact else f"at least {tokens}"
    needs = f" and the answer needs at least {answer}," if answer else ""
    message = (
        f"The prompt is too long: {size} tokens > {max(context - answer, 0)} maximum. "
        f"This model's maximum context length is {context} tokens,{needs} so the request "
        f"exceeds the context window. {detail}"
    )
    return RequestError(message.rstrip(), code=OVERFLOW_CODE, param=param)


def is_overflow(error: RequestError) -> bool:
    return error.failure.code == OVERFLOW_CODE
