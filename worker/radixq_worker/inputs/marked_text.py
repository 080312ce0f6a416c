"""From a prompt's final text, with a marker for each image, to its tokens."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from radixq_shared import image_files
from radixq_shared.errors import RequestError
from radixq_shared.jobs import ImageRef
from radixq_worker.inputs.images import ImagePromptEncoder, ImageSizes
from radixq_worker.inputs.overflow import FEWER_IMAGES, overflow
from radixq_worker.inputs.truncation.limit import PromptLimit
from radixq_worker.inputs.truncation.tokens import TokenCutter, Tokens
from radixq_worker.models.vision.interface import Markup


@dataclass(frozen=True)
class MarkedText:
    text: str
    images: list[ImageRef]
    tokenise: Callable[[str, bool], list[int]]  # told whether to add special tokens, such as BOS
    adds_special_tokens: bool


class MarkedTextEncoder:
    def __init__(
        self,
        images: ImagePromptEncoder | None,
        special_tokens: tuple[list[int], list[int]],
        context_length: int | None,
    ) -> None:
        """The tokenizer adds `special_tokens` before and after a text. Images that alone fill
        `context_length` are refused."""
        self._images = images
        self._markup = images.markup if images else Markup()
        self._special_tokens = special_tokens
        self._context_length = context_length

    def encode(
        self, marked: MarkedText, sizes: ImageSizes, tenant: str, limit: PromptLimit | None
    ) -> Tokens:
        """A `limit` spares the tokenizer's special tokens, if that leaves room for any text."""
        if marked.images and self._images is None:
            raise _refusal("This model does not take images.")
        texts = marked.text.split(self._markup.marker) if marked.images else [marked.text]
        if len(texts) != len(marked.images) + 1:
            raise _refusal("The model's chat template has no place for some of these images.")
        if limit is None:
            return self._encode(marked, texts, marked.images, sizes, tenant)

        before, after = self._special_tokens
        if not marked.adds_special_tokens or len(before + after) >= limit.tokens:
            before, after = [], []
        bare = replace(marked, adds_special_tokens=False)
        cutter = TokenCutter(
            limit.tokens - len(before + after),
            limit.keeps_end,
            self._markup,
            lambda texts, images: self._encode(bare, texts, images, sizes, tenant),
        )
        return cutter.cut(texts, marked.images, before, after)

    def _encode(
        self,
        marked: MarkedText,
        texts: list[str],
        images: list[ImageRef],
        sizes: ImageSizes,
        tenant: str,
    ) -> Tokens:
        def tokenise(text: str, is_start: bool) -> list[int]:
            return marked.tokenise(text, is_start and marked.adds_special_tokens)

        if not images or self._images is None:
            return Tokens(tokenise(texts[0], True))
        try:
            context = self._context_length
            if context and (needed := self._images.count_tokens(images, sizes)) >= context:
                detail = f"That counts only its images. {FEWER_IMAGES}"
                raise overflow(needed, context, "prompts", answer=1, is_exact=False, detail=detail)
            return Tokens(*self._images.encode(texts, tokenise, images, sizes, tenant))
        except image_files.BadImage as error:
            raise _refusal(f"An image {error}.", "invalid_image") from error


def _refusal(message: str, code: str = "invalid_value") -> RequestError:
    return RequestError(message, code=code, param="prompts")
