"""From a job's prompts to token ids and image spans. Several threads share one encoder."""

import copy
import hashlib
import json
import math
import sys
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Self

import msgspec

from radixq_shared.errors import RequestError, refuse
from radixq_shared.jobs import ChatPrompt, Constraint, Prompt, Task, TextPrompt, TokenPrompt
from radixq_worker.engine.protocol import Grammar, ImageSpan
from radixq_worker.inputs.chat.schema_prompt import with_schema
from radixq_worker.inputs.chat.template import NAMED_TEMPLATES, ChatTemplate, find_template
from radixq_worker.inputs.grammar import grammar_for
from radixq_worker.inputs.images import ImagePromptEncoder, ImageSizes
from radixq_worker.inputs.marked_text import MarkedText, MarkedTextEncoder
from radixq_worker.inputs.overflow import overflow
from radixq_worker.inputs.truncation.limit import PromptLimit
from radixq_worker.inputs.truncation.tokens import Tokens, one_end
from radixq_worker.inputs.truncation.turns import clipped, newest_turns
from radixq_worker.models.loading.model_config import ModelConfig
from radixq_worker.text.reply_format import ReplyFormat, Thinking
from radixq_worker.text.tokenizer import (
    Encoder,
    added_around,
    end_token_ids,
    load_tokenizer,
    require_embeddings,
)
from radixq_worker.text.vocabulary import Vocabulary


@dataclass(frozen=True)
class EncodedPrompt:
    token_ids: list[int]
    images: tuple[ImageSpan, ...] = ()
    is_truncated: bool = False
    reply: ReplyFormat = field(default_factory=ReplyFormat)
    grammar: Grammar | None = None
    begins_text: bool = False  # the answer is a text of its own, not the rest of the prompt's


class PromptEncoder:
    def __init__(self, config: ModelConfig, tokenizer: Path, chat_template: str | None) -> None:
        vision, spec = config.vision, config.decoder
        loaded = load_tokenizer(tokenizer, config.control_tokens, spec.task != Task.GENERATE)
        backend = loaded.backend_tokenizer
        self.backend = backend
        self.accepts_images = vision is not None
        self.vocabulary = Vocabulary(backend, spec.vocab_size)
        self.eos_token_ids = frozenset(end_token_ids(config, loaded))
        self._encoder = Encoder(backend)
        self._context_length = spec.context_length
        # A prompt with more bytes cannot fit. The 64 allows for a conversation's field names.
        self._max_bytes = spec.context_length * (max(map(len, self.vocabulary.token_bytes)) + 64)

        self._images = ImagePromptEncoder(vision, backend, spec.vocab_size) if vision else None
        self._marked = MarkedTextEncoder(self._images, added_around(backend), spec.context_length)
        source = find_template(chat_template, tokenizer, loaded)
        require_embeddings(config, loaded, source)
        markup = vision.markup if vision else None
        self._template = source and ChatTemplate(source, loaded, self._encoder.quote, markup)
        # Vision and named templates may leave BOS to the tokenizer. A text model's own never does.
        self._may_omit_start = vision is not None or chat_template in NAMED_TEMPLATES
        self._start: str | None = loaded.bos_token
        # Encoders that agree on this turn a request into the same tokens.
        described = (
            backend.to_str(),
            source,
            loaded.special_tokens_map,
            sorted(self.eos_token_ids),
        )
        self.fingerprint = hashlib.sha256(
            json.dumps(described, sort_keys=True).encode()
        ).hexdigest()

    def without_size_limit(self) -> Self:
        """An encoder for prompts that need not fit in the context. Its caller bounds their size."""
        unlimited = copy.copy(self)
        unlimited._max_bytes = sys.maxsize
        unlimited._encoder = self._encoder.in_pieces()
        return unlimited

    def bare_ids(self, text: str) -> list[int]:
        """Without what the tokenizer puts around a text."""
        return self._encoder.encode(text, add_bos=False)

    def encode(
        self,
        prompt: Prompt,
        sizes: ImageSizes,
        tenant: str,
        constraint: Constraint | None = None,
        limit: PromptLimit | None = None,
    ) -> EncodedPrompt:
        if isinstance(prompt, ChatPrompt):
            encode = partial(self._encode_chat, sizes=sizes, tenant=tenant, constraint=constraint)
            encoded, tools = encode(prompt, limit), prompt.tools
            if encoded.is_truncated and limit and limit.drop == "messages":
                shorter = newest_turns(prompt, lambda each: not encode(each, limit).is_truncated)
                encoded = replace(encode(shorter, None), is_truncated=True)
        else:
            limit = None if limit and limit.drop == "messages" else limit
            encoded, tools = EncodedPrompt(*self._encode_raw(prompt, sizes, tenant, limit)), None
        drops_space = encoded.begins_text and self.vocabulary.drops_leading_space
        reserved = self.vocabulary.reserved
        grammar = grammar_for(constraint, tools, encoded.reply, reserved, drops_space)
        return replace(encoded, grammar=grammar)

    def _encode_raw(
        self,
        prompt: TextPrompt | TokenPrompt,
        sizes: ImageSizes,
        tenant: str,
        limit: PromptLimit | None,
    ) -> Tokens:
        if isinstance(prompt, TokenPrompt):
            ids = prompt.token_ids
            kept = one_end(ids, limit.tokens, limit.keeps_end) if limit else ids
            return Tokens(kept, (), len(kept) < len(ids))
        if not limit:
            self._check_size(len(prompt.text))
        text = prompt.text
        if self._images and prompt.images:
            text = self._images.normalise_markers(text)
        marked = MarkedText(text, prompt.images, self._encoder.encode, adds_special_tokens=True)
        return self._marked.encode(marked, sizes, tenant, limit)

    def _encode_chat(
        self,
        prompt: ChatPrompt,
        limit: PromptLimit | None,
        *,
        sizes: ImageSizes,
        tenant: str,
        constraint: Constraint | None,
    ) -> EncodedPrompt:
        if not self._template:
            message = "This model has no chat template, so it can only complete a raw prompt."
            raise RequestError(message, code="invalid_value", param="prompts")
        shown = with_schema(prompt, constraint)
        if not limit:
            self._check_size(len(msgspec.msgpack.encode(shown)))
        kept = clipped(shown, self._max_bytes, limit.keeps_end) if limit else shown
        chat = self._template.render(kept)
        if constraint and chat.continues_text:
            refuse(constraint.param, "cannot constrain an answer whose text the prompt has begun")
        has_start = self._start is not None and chat.text.startswith(self._start)
        adds_start = self._may_omit_start and not has_start
        marked = MarkedText(chat.text, chat.images, self._encoder.encode_chat, adds_start)
        token_ids, images, is_truncated = self._marked.encode(marked, sizes, tenant, limit)
        is_truncated |= kept is not shown
        if is_truncated and limit and not limit.keeps_end:  # the reply's opening is gone
            chat = replace(chat, thinking=Thinking.NEVER, continues_text=True)
        reply = self._template.reply_format(prompt, chat, constraint is not None)
        begins_text = not chat.continues_text and chat.thinking is not Thinking.CONTINUED
        return EncodedPrompt(token_ids, images, is_truncated, reply, begins_text=begins_text)

    def _check_size(self, size: int) -> None:
        """Tokenising takes many times a text's size in memory, so refuse a hopeless text first."""
        if size > self._max_bytes:
            tokens = math.ceil(size * self._context_length / self._max_bytes)
            detail = f"It has {size} bytes."
            raise overflow(tokens, self._context_length, "prompts", is_exact=False, detail=detail)
