"""From a text with a marker for each image to token ids, and the spans that the tower fills."""

import hashlib
import threading
from collections.abc import Callable, Mapping, Sequence

import tokenizers
from cachetools import LRUCache, cached

from radixq_shared import image_files
from radixq_shared.errors import CommandError
from radixq_shared.jobs import ImageRef
from radixq_worker.engine.protocol import ImageSpan
from radixq_worker.models.vision.interface import Detail, Prepared, Size, Vision

PIXEL_CACHE_BYTES = 128 << 20
MAX_PROMPT_BYTES = 256 << 20  # of resized pixels: a small file can decode to very many
MAX_SIDE = 1_000_000  # resizing needs tens of bytes for each pixel of a side, even in a strip
RAW_MARKER = "<image>"  # marks an image in a raw prompt, for every model

# By SHA-256. To count an image's tokens, its size is enough.
ImageFiles = Mapping[str, bytes | Size]


class ImagePromptEncoder:
    """Its methods raise `BadImage`."""

    def __init__(self, vision: Vision, backend: tokenizers.Tokenizer, vocab_size: int) -> None:
        self.markup = vision.markup
        self._processor = vision.processor
        ids = {token.content: id for id, token in backend.get_added_tokens_decoder().items()}
        if any(ids[token] >= vocab_size for token in self.markup.other_tokens):
            raise CommandError("The model's vocabulary has no room for the image tokens.")
        self._marker_id: int = ids[self.markup.marker]
        # Image features replace the marker's embedding, so the model need not have one.
        self._filler_id = self._marker_id if self._marker_id < vocab_size else 0
        # Concurrent requests with the same image wait for the first to prepare it.
        self._prepared = cached(
            LRUCache(PIXEL_CACHE_BYTES, _bytes_in),
            key=lambda identity, data: identity,
            condition=threading.Condition(),
        )(self._prepare)

    def normalise_markers(self, raw: str) -> str:
        """Replace `RAW_MARKER` with the model's marker, or drop it if the prompt has that too."""
        if self.markup.marker == RAW_MARKER:
            return raw
        return raw.replace(RAW_MARKER, "" if self.markup.marker in raw else self.markup.enclosed)

    def min_tokens(self, images: Sequence[ImageRef], files: ImageFiles) -> int:
        """How many tokens the images that need decoding take, from their headers."""
        total = 0
        for image, detail in zip(images, self._details(images), strict=True):
            if isinstance(file := files[image.sha256], bytes):
                if max(size := image_files.dimensions(file)) > MAX_SIDE:
                    raise image_files.BadImage(f"is more than {MAX_SIDE:,} pixels long")
                # The header may not give the image's orientation.
                total += min(self._processor.count_tokens(s, detail) for s in (size, size[::-1]))
        return total

    def encode(
        self,
        texts: Sequence[str],
        tokenise: Callable[[str, bool], list[int]],
        images: Sequence[ImageRef],
        files: ImageFiles,
        tenant: str,
    ) -> tuple[list[int], tuple[ImageSpan, ...]]:
        """Images go between the texts. `tokenise` is told whether its text is the first."""
        first, *between = texts
        parts, text, size = [], first, 0
        for image, detail, after in zip(images, self._details(images), between, strict=True):
            identity = tenant, image.sha256, detail
            if isinstance(file := files[image.sha256], bytes):
                prepared = self._prepared(identity, file)
            else:
                prepared = self._processor.outline(file, detail)
            if (size := size + _bytes_in(prepared)) > MAX_PROMPT_BYTES:
                limit = f"{MAX_PROMPT_BYTES >> 20} MiB"
                raise image_files.BadImage(f"takes the prompt past {limit} of resized pixels")
            text += prepared.text + after
            for number, part in enumerate(prepared.parts):
                parts.append((hashlib.sha256(repr((identity, number)).encode()).digest(), part))

        marked = self._tokenise(text, tokenise)
        token_ids: list[int] = []
        spans, done = [], 0
        for digest, part in parts:
            at = marked.index(self._marker_id, done)
            token_ids += marked[done:at]
            spans.append(ImageSpan(digest, len(token_ids), len(token_ids) + part.tokens, part))
            token_ids += [self._filler_id] * part.tokens
            done = at + 1
        return token_ids + marked[done:], tuple(spans)

    def _details(self, images: Sequence[ImageRef]) -> list[Detail]:
        return [self._processor.detail(image.detail == "low", len(images)) for image in images]

    def _prepare(self, identity: tuple[str, str, Detail], data: bytes) -> Prepared:
        return self._processor.prepare(image_files.decode(data), identity[-1])

    def _tokenise(self, text: str, tokenise: Callable[[str, bool], list[int]]) -> list[int]:
        first, *others = text.split(self.markup.marker) if self.markup.cuts_text else [text]
        token_ids = tokenise(first, True)
        for other in others:
            token_ids += [self._marker_id, *tokenise(other, False)]
        return token_ids


def _bytes_in(prepared: Prepared) -> int:
    return sum(len(part.data) for part in prepared.parts)
