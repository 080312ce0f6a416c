"""From a job's prompts to token ids and tiles, in a pool of threads."""

import hashlib
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec
from cachetools import LRUCache, cached

from radixq_shared import pictures
from radixq_shared.errors import CommandError, RequestError
from radixq_shared.jobs import ChatPrompt, Constraint, ImageRef, Prompt, TextPrompt
from radixq_worker.engine.image_span import ImageSpan
from radixq_worker.engine.protocol import Grammar
from radixq_worker.models import idefics3
from radixq_worker.models.checkpoint import Checkpoint
from radixq_worker.text.chat_template import ChatTemplate, find_template
from radixq_worker.text.grammar import grammar_for
from radixq_worker.text.reply_format import ReplyFormat
from radixq_worker.text.tokenizer import Encoder, end_token_ids, load_tokenizer
from radixq_worker.text.vocabulary import Vocabulary

TILE_CACHE_BYTES = 128 << 20


@dataclass(frozen=True)
class EncodedPrompt:
    token_ids: list[int]
    images: tuple[ImageSpan, ...] = ()
    reply: ReplyFormat = field(default_factory=ReplyFormat)
    grammar: Grammar | None = None


class PromptEncoder:
    def __init__(self, checkpoint: Checkpoint, tokenizer: Path, chat_template: str | None) -> None:
        vision, spec = checkpoint.has_vision, checkpoint.decoder
        loaded = load_tokenizer(tokenizer, idefics3.CONTROL_TOKENS if vision else ())
        backend = loaded.backend_tokenizer
        self.accepts_images = vision
        self.vocabulary = Vocabulary(backend, spec.vocab_size)
        self.eos_token_ids = frozenset(end_token_ids(checkpoint, loaded))
        # Workers that agree on this can continue each other's answers.
        described = msgspec.msgpack.encode((repr(spec), self.vocabulary.spellings))
        self.fingerprint = hashlib.sha256(described).hexdigest()[:16]
        self._encoder = Encoder(backend)
        self._context_length = spec.context_length
        # No longer prompt can fit. The allowance covers the field names of a conversation.
        self._max_bytes = spec.context_length * (max(map(len, self.vocabulary.spellings)) + 64)

        self._tiler = idefics3.Tiler(checkpoint) if vision else None
        self._image_token_id = backend.token_to_id(idefics3.IMAGE_MARKER)
        if vision and max(map(backend.token_to_id, idefics3.CONTROL_TOKENS)) >= spec.vocab_size:
            raise CommandError("The model's vocabulary has no room for the image tokens.")
        # Requests that bring one image at the same moment wait for the first to cut it.
        self._tiles = cached(
            LRUCache(TILE_CACHE_BYTES, idefics3.TiledImage.size),
            key=lambda tenant, image, data: (tenant, image),
            condition=threading.Condition(),
        )(self._cut)

        source = find_template(chat_template, tokenizer, loaded)
        marker = idefics3.IMAGE_MARKER if vision else None
        self._template = source and ChatTemplate(source, loaded, self._encoder.quote, marker)

    def encode(
        self,
        prompt: Prompt,
        files: Mapping[str, bytes],
        tenant: str,
        constraint: Constraint | None = None,
    ) -> EncodedPrompt:
        tools, reply = None, ReplyFormat()
        if isinstance(prompt, ChatPrompt):
            if not self._template:
                raise _refusal("This model has no chat template. Use /v1/completions.")
            self._refuse_enormous(len(msgspec.msgpack.encode(prompt)), "messages")
            text, tools = self._template.render(prompt), prompt.tools
            reply = self._template.reply_format(prompt, text, constraint is not None)
            encoded = self._encode(text, self._encoder.encode_chat, prompt.images, files, tenant)
        elif isinstance(prompt, TextPrompt):
            self._refuse_enormous(len(prompt.text), "prompt")
            encoded = self._encode(prompt.text, self._encoder.encode, prompt.images, files, tenant)
        else:
            encoded = EncodedPrompt(prompt.token_ids)
        grammar = grammar_for(constraint, tools, reply, self.vocabulary.reserved)
        return replace(encoded, reply=reply, grammar=grammar)

    def _encode(
        self,
        text: str,
        tokenise: Callable[[str], list[int]],
        images: list[ImageRef],
        files: Mapping[str, bytes],
        tenant: str,
    ) -> EncodedPrompt:
        if not images:
            return EncodedPrompt(tokenise(text))
        if self._tiler is None:
            raise _refusal("This model does not take images.")

        first, *between = text.split(idefics3.IMAGE_MARKER)
        if len(between) != len(images):
            raise _refusal("The model's chat template has no place for some of these images.")
        tiles = sum(
            self._tiler.count_tiles(pictures.dimensions(files[image.sha256]), image.detail == "low")
            for image in images
        )
        if (needed := tiles * self._tiler.tokens_per_tile) >= self._context_length:
            raise self._overflow(f"the images alone take {needed}", "messages")
        tiled = [self._tiles(tenant, image, files[image.sha256]) for image in images]
        expanded = (image.text + after for image, after in zip(tiled, between, strict=True))
        token_ids = tokenise(first + "".join(expanded))

        spans, end = [], 0
        for image, cut in zip(images, tiled, strict=True):
            for number, tile in enumerate(cut.tiles):
                start = token_ids.index(self._image_token_id, end)
                end = start + self._tiler.tokens_per_tile
                name = repr((tenant, image.sha256, image.detail, number)).encode()
                spans.append(ImageSpan(hashlib.sha256(name).digest(), start, end, tile))
        return EncodedPrompt(token_ids, tuple(spans))

    def _cut(self, tenant: str, image: ImageRef, data: bytes) -> idefics3.TiledImage:
        assert self._tiler
        try:
            return self._tiler(pictures.decode(data), one_tile=image.detail == "low")
        except pictures.BadPicture as error:
            raise _refusal(f"An image {error}.", "invalid_image") from error

    def _refuse_enormous(self, size: int, param: str) -> None:
        """Tokenising takes many times a text's size, so don't start on one that cannot fit."""
        if size > self._max_bytes:
            raise self._overflow(f"the prompt has {size} bytes", param)

    def _overflow(self, reason: str, param: str) -> RequestError:
        message = f"This model's context holds {self._context_length} tokens, but {reason}."
        return RequestError(message, code="context_length_exceeded", param=param)


def _refusal(message: str, code: str = "invalid_value") -> RequestError:
    return RequestError(message, code=code, param="messages")
