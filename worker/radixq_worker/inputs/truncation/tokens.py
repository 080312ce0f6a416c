"""Keeps one end of a prompt's tokens, without tokenising or decoding much more than that."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from radixq_shared.errors import RequestError
from radixq_shared.jobs import ImageRef
from radixq_worker.engine.protocol import ImageSpan
from radixq_worker.inputs.overflow import is_overflow
from radixq_worker.models.vision.interface import Markup
from radixq_worker.text.pieces import PIECE_LENGTH, safe_start

# Cutting a text changes the tokens near the cut, so this many more are encoded and thrown away.
MARGIN_TOKENS = 256
TOKENS_PER_CUT = 64  # the most that a cut adds, if it falls within a control token
FIRST_CHARACTERS_PER_TOKEN = 8

T = TypeVar("T")


class Tokens(NamedTuple):
    ids: list[int]
    images: tuple[ImageSpan, ...] = ()
    is_truncated: bool = False


def one_end(items: Sequence[T], count: int, keeps_end: bool) -> list[T]:
    return list(items[max(len(items) - count, 0) :] if keeps_end else items[:count])


@dataclass(frozen=True)
class TokenCutter:
    count: int  # how many tokens to keep, besides those that the tokenizer adds
    keeps_end: bool
    markup: Markup
    encode: Callable[[list[str], list[ImageRef]], Tokens]  # the images go between the texts

    def cut(
        self, texts: list[str], images: list[ImageRef], before: list[int], after: list[int]
    ) -> Tokens:
        """An image that does not fit whole is dropped, with everything beyond it."""
        num_images = bisect_left(
            range(len(images)), True, key=lambda n: not self._fit(texts, images, n + 1)
        )
        edge = texts[-num_images - 1 if self.keeps_end else num_images]
        if drops_images := num_images < len(images):
            closing, opening = self.markup.closing, self.markup.opening
            edge = edge.removeprefix(closing) if self.keeps_end else edge.removesuffix(opening)
        whole = self._encode_to(self._window(edge), texts, images, num_images)
        kept = one_end(whole.ids, self.count, self.keeps_end)
        shift = len(before) - (len(whole.ids) - len(kept) if self.keeps_end else 0)
        spans = (replace(s, start=s.start + shift, end=s.end + shift) for s in whole.images)
        is_truncated = drops_images or len(kept) < len(whole.ids)
        return Tokens(before + kept + after, tuple(spans), is_truncated)

    def _fit(self, texts: list[str], images: list[ImageRef], num_images: int) -> bool:
        """Whether that many images from the kept end fit, with the texts on that side of them."""
        inner = "".join(one_end(texts, num_images, self.keeps_end))
        if len(self._window(inner)) < len(inner):
            return False
        wrapper = self.markup.opening if self.keeps_end else self.markup.closing
        try:
            return len(self._encode_to(wrapper, texts, images, num_images).ids) <= self.count
        except RequestError as error:
            if is_overflow(error):
                return False
            raise

    def _encode_to(
        self, edge: str, texts: list[str], images: list[ImageRef], num_images: int
    ) -> Tokens:
        inner = one_end(texts, num_images, self.keeps_end)
        kept = [edge, *inner] if self.keeps_end else [*inner, edge]
        return self.encode(kept, one_end(images, num_images, self.keeps_end))

    def _window(self, text: str) -> str:
        """The kept end of a text, with more tokens than are kept unless it is the whole text."""
        wanted = self.count + MARGIN_TOKENS
        step = wanted * FIRST_CHARACTERS_PER_TOKEN
        if len(text) <= step:
            return text
        size = 0
        while wanted > 0:  # a chunk at a time, since the text may get much denser at any point
            step = min(step, PIECE_LENGTH)
            if (size := size + step) >= len(text):
                return text
            start = len(text) - size if self.keeps_end else size - step
            wanted -= max(len(self._ids(text[start : start + step])) - TOKENS_PER_CUT, 0)
            step *= 2
        if self.keeps_end:
            return text[safe_start(self._ids, text, len(text) - size) :]
        return text[:size]

    def _ids(self, text: str) -> list[int]:
        return self.encode([text], []).ids
