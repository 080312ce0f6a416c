"""Adds each token's bytes to the engine's logprobs, for generated tokens and echoed prompts."""

import codecs
from itertools import accumulate

from radixq_shared.deltas import Logprobs
from radixq_shared.jobs import Candidate, Echo, EchoRequest, TokenLogprobs
from radixq_worker.engine.protocol import Token
from radixq_worker.text.vocabulary import Vocabulary


def token_logprobs(
    token_id: int, logprobs: Logprobs | None, text_offset: int, vocabulary: Vocabulary
) -> TokenLogprobs:
    token_bytes = vocabulary.token_bytes
    top = zip(logprobs.top_ids, logprobs.top, strict=True) if logprobs else ()
    return TokenLogprobs(
        chosen=Candidate(token_bytes[token_id], logprobs.chosen if logprobs else None),
        top=[Candidate(token_bytes[id], logprob) for id, logprob in top],
        text_offset=text_offset,
        token_ids=[token_id, *(logprobs.top_ids if logprobs else ())],
    )


def echo(
    wanted: EchoRequest,
    text: str | None,
    token_ids: list[int],
    first: Token,
    vocabulary: Vocabulary,
) -> Echo:
    """`text` is None unless the prompt was sent as text. `first` is the first generated token,
    which carries the prompt's logprobs."""
    offsets = [0] * len(token_ids)
    if wanted.text:
        utf8 = codecs.getincrementaldecoder("utf-8")(errors="replace")
        pieces = [utf8.decode(vocabulary.token_bytes[id]) for id in token_ids]
        decoded = "".join(pieces) + utf8.decode(b"", final=True)
        text = decoded if text is None else text
        added = len(decoded) - len(text)  # characters that the tokenizer put in front
        offsets = [max(offset, 0) for offset in accumulate(map(len, pieces), initial=-added)]

    entries = []
    if (start := wanted.scores_from) is not None:
        scores = [*([None] if start == 0 else []), *(first.scores or ())]
        entries = [
            token_logprobs(token_ids[at], logprobs, offsets[at], vocabulary)
            for at, logprobs in zip(range(start, len(token_ids)), scores, strict=True)
        ]
    return Echo(len(token_ids), first.cached_tokens, (wanted.text and text) or "", entries)
