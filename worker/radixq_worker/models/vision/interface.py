"""What a family that sees must provide: a processor for the service, and a tower for the engine."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple, Protocol

from PIL import Image
from torch import Tensor

from radixq_worker.models.layers.backend import Backend
from radixq_worker.models.vision.pixels import Pixels

Size = tuple[int, int]  # width and height, as in Pillow


class Detail(Enum):
    FULL = "full"
    ONE_TILE = "one tile"
    POOLED = "pooled"  # one tile, with a token for each 2x2 patches


class Prepared(NamedTuple):
    parts: list[Pixels]
    text: str  # what replaces the image's marker. It has a marker for each part.


class Processor(Protocol):
    """The service's side. The same picture and detail always give the same result."""

    def detail(self, low: bool, images: int) -> Detail:
        """How to show an image, in a prompt that has this many."""

    def count_tokens(self, size: Size, detail: Detail) -> int:
        """The tokens of all its parts, without touching a pixel."""

    def prepare(self, picture: Image.Image, detail: Detail) -> Prepared:
        """Raises `BadPicture` if the model cannot take it."""


class Tower(Protocol):
    """The engine's side. Nothing here may make the host wait for the device."""

    # The features go in place of embeddings, and any further planes are added after layers.
    planes: int

    def __call__(self, data: Tensor, parts: Sequence[Pixels]) -> Sequence[Tensor]:
        """Each part's `[planes, tokens, hidden]`. `data` is all their bytes, on the device."""

    def blank_tile(self) -> Pixels:
        """The unit in which a pass is measured."""

    def blank_image(self, max_tokens: int) -> Pixels:
        """At least as costly as any part that has no more tokens."""

    def named_weights(self) -> Iterator[tuple[str, Tensor]]: ...


@dataclass(frozen=True)
class Markup:
    """How a prompt's text holds an image."""

    marker: str = "<image>"  # a control token, repeated for each position that features fill
    # Around the marker, where the chat template or the client has not placed it.
    opening: str = ""
    closing: str = ""
    separator: str = ""  # after that, in a conversation
    other_tokens: tuple[str, ...] = ()  # control tokens that the model needs embeddings for
    cuts_text: bool = False  # whether the text after an image is tokenised as a text of its own

    @property
    def enclosed(self) -> str:
        return self.opening + self.marker + self.closing


class ExternalTower(NamedTuple):
    """Where to get the tower's weights if the checkpoint has none."""

    source: str  # a folder, or a repository on Hugging Face
    prefix: str  # of their names in the checkpoint


@dataclass(frozen=True)
class WeightNames:
    decoder: str  # the prefix of its names
    head: str = "lm_head"
    aliases: Mapping[str, str] = field(default_factory=dict)  # other spellings of prefixes
    unused: tuple[str, ...] = ()  # prefixes of weights that a checkpoint may have besides
    external_tower: ExternalTower | None = None


@dataclass(frozen=True)
class Vision:
    markup: Markup
    processor: Processor
    tower: Callable[[Backend], Tower]  # allocates one, with the tensor's device and dtype
    names: WeightNames
