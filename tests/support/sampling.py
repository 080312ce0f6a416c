"""Random texts that a grammar allows, with no model."""

import random

from llguidance import LLMatcher, LLTokenizer

BYTES = LLTokenizer("byte")
_CLOSERS = b'"}],'


def matcher_of(lark):
    matcher = LLMatcher(BYTES, lark, log_level=0)
    matcher.compute_bitmask()
    assert not matcher.is_error(), matcher.get_error()
    return matcher


def accepts(lark, text):
    matcher = matcher_of(lark)
    return matcher.consume_tokens(list(text.encode())) and matcher.is_accepting()


def samples(lark, count, favoured=_CLOSERS, max_bytes=600):
    """Up to `count` texts. Those that have not ended after `max_bytes` are left out."""
    start, rng = matcher_of(lark), random.Random(0)
    for _ in range(count):
        matcher, text = start.deep_copy(), bytearray()
        while len(text) < max_bytes and not matcher.is_accepting():
            allowed = [id for id, bias in enumerate(matcher.compute_logit_bias()[:255]) if bias]
            assert allowed, f"a dead end after {text}: {matcher.get_error()}"
            wanted = [id for id in allowed if id in favoured]
            text.append(rng.choice(wanted if wanted and rng.random() < 0.3 else allowed))
            assert matcher.consume_token(text[-1]), matcher.get_error()
        if matcher.is_accepting():
            yield text.decode()
