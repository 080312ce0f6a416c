"""A sort key under which the lines that can share computation are neighbours."""

import hashlib
from collections.abc import Iterator
from itertools import groupby, islice

import msgspec

from radixq_shared.jobs import ChatPrompt, ImageRef, JobRequest, Prompt, TextPrompt

# A shorter text is not worth ordering by. That lets an image decide although a question is first.
MIN_BLOCK = 128
MAX_BLOCKS = 128


def rank(request: JobRequest, line_number: int) -> str:
    """A short hash for each block of the prompt, so that a common prefix gives a common prefix."""
    digests = (
        hashlib.blake2b(block, digest_size=2).hexdigest() for block in _blocks(request.prompts[0])
    )
    return "".join(islice(digests, MAX_BLOCKS)) + f"z{line_number:09d}"


def _blocks(prompt: Prompt) -> Iterator[bytes]:
    consumed = 0
    for is_image, parts in groupby(_parts(prompt), lambda part: isinstance(part, ImageRef)):
        if is_image:
            yield from map(msgspec.json.encode, parts)
            continue
        text, start = b"\0".join(part for part in parts if isinstance(part, bytes)), 0
        # Blocks grow with what came before, so that a long prompt still has few.
        while (end := start + max(MIN_BLOCK, (consumed + start) // 12)) <= len(text):
            yield text[start:end]
            start = end
        consumed += len(text)


def _parts(prompt: Prompt) -> Iterator[bytes | ImageRef]:
    if isinstance(prompt, ChatPrompt):
        if prompt.tools:  # templates put them at the start
            yield msgspec.json.encode(prompt.tools.tools)
        for message in prompt.messages:
            yield from (part.encode() if isinstance(part, str) else part for part in message.parts)
    elif isinstance(prompt, TextPrompt):
        yield prompt.text.encode()
    else:
        yield msgspec.json.encode(prompt)
