"""An image, as the service hands it to the engine."""

from msgspec import Struct

from radixq_worker.models.vision.pixels import Pixels


class ImageSpan(Struct, frozen=True):
    """A run of prompt positions whose embeddings come from the vision tower."""

    digest: bytes  # of everything that those embeddings depend on
    start: int
    end: int
    pixels: Pixels
