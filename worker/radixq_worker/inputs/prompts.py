"""From a job's prompts to token ids and pixels. Several threads share one encoder."""

import copy
import hashlib
import json
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import msgspec

from radixq_shared import image_files
from radixq_shared.errors import RequestError
from radixq_shared.jobs import ChatPrompt, Constraint, ImageRef, Prompt, Task, TextPrompt
from radixq_worker.engine.protocol import Grammar, ImageSpan
from radixq_worker.inputs.chat.schema_prompt import with_schema
from radixq_worker.inputs.chat.template import NAMED_TEMPLATES, ChatTemplate, find_template
from radixq_worker.inputs.grammar import grammar_for
from radixq_worker.inputs.images import ImageFiles, ImagePromptEncoder
from radixq_worker.models.loading.model_config import ModelConfig
from radixq_worker.text.reply_format import ReplyFormat
from radixq_worker.text.tokenizer import Encoder, end_token_ids, load_tokenizer, require_embeddings
from radixq_worker.text.vocabulary import Vocabulary


@dataclass(frozen=True)
class EncodedPrompt:
    token_ids: list[int]
    images: tuple[ImageSpan, ...] = ()
    reply: ReplyFormat = field(default_factory=ReplyFormat)
    grammar: Grammar | None = None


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
        return unlimited

    def encode(
        self,
        prompt: Prompt,
        files: ImageFiles,
        tenant: str,
        constraint: Constraint | None = None,
    ) -> EncodedPrompt:
        tools, reply = None, ReplyFormat()
        if isinstance(prompt, ChatPrompt):
            if not self._template:
                raise _refusal(
                    "This model has no chat template, so it can only complete a raw prompt."
                )
            shown = with_schema(prompt, constraint)
            self._check_size(len(msgspec.msgpack.encode(shown)))
            chat, tools = self._template.render(shown), prompt.tools
            reply = self._template.reply_format(prompt, chat, constraint is not None)
            encoded = self._encode(chat.text, self._tokenise_chat, chat.images, files, tenant)
        elif isinstance(prompt, TextPrompt):
            self._check_size(len(prompt.text))
            text = prompt.text
            if self._images and prompt.images:
                text = self._images.normalise_markers(text)
            encoded = self._encode(text, self._encoder.encode, prompt.images, files, tenant)
        else:
            encoded = EncodedPrompt(prompt.token_ids)
        drops_space = isinstance(prompt, ChatPrompt) and self.vocabulary.drops_leading_space
        grammar = grammar_for(constraint, tools, reply, self.vocabulary.reserved, drops_space)
        return replace(encoded, reply=reply, grammar=grammar)

    def _encode(
        self,
        text: str,
        tokenise: Callable[[str, bool], list[int]],
        images: list[ImageRef],
        files: ImageFiles,
        tenant: str,
    ) -> EncodedPrompt:
        if not images:
            return EncodedPrompt(tokenise(text, True))
        if self._images is None:
            raise _refusal("This model does not take images.")
        texts = text.split(self._images.markup.marker)
        if len(texts) != len(images) + 1:
            raise _refusal("The model's chat template has no place for some of these images.")
        try:
            if (needed := self._images.min_tokens(images, files)) >= self._context_length:
                raise self._too_long(f"the images alone take at least {needed}")
            return EncodedPrompt(*self._images.encode(texts, tokenise, images, files, tenant))
        except image_files.BadImage as error:
            raise _refusal(f"An image {error}.", "invalid_image") from error

    def _tokenise_chat(self, text: str, is_start: bool) -> list[int]:
        has_start = self._start is not None and text.startswith(self._start)
        return self._encoder.encode_chat(text, is_start and self._may_omit_start and not has_start)

    def _check_size(self, size: int) -> None:
        """Tokenising takes many times a text's size in memory, so refuse a hopeless text first."""
        if size > self._max_bytes:
            raise self._too_long(f"the prompt has {size} bytes")

    def _too_long(self, reason: str) -> RequestError:
        message = f"This model's context holds {self._context_length} tokens, but {reason}."
        return _refusal(message, "context_length_exceeded")


def _refusal(message: str, code: str = "invalid_value") -> RequestError:
    return RequestError(message, code=code, param="prompts")
