"""Puts image features in place of their placeholders' embeddings, running the tower if it must."""

from collections.abc import Iterable

import numpy as np
from cachetools import LRUCache
from torch import Tensor

from radixq_worker.engine.image_span import ImageSpan
from radixq_worker.engine.scheduler import Chunk
from radixq_worker.engine.transfer import upload
from radixq_worker.models.idefics3 import Tower


class ImageEncoder:
    def __init__(self, tower: Tower, tiles_per_pass: int, cache_bytes: int) -> None:
        self.tower = tower
        self.tiles_per_pass = tiles_per_pass
        self.tiles_encoded = 0
        self.cache: LRUCache[bytes, Tensor] = LRUCache(cache_bytes, lambda tensor: tensor.nbytes)

    def fill(self, embeddings: Tensor, chunks: Iterable[Chunk]) -> None:
        """`embeddings` holds the chunks in order. A chunk may begin or end inside an image."""
        overlaps: list[tuple[ImageSpan, int, int, int]] = []
        offset = 0
        for sequence, start, end, _ in chunks:
            if start < sequence.num_prompt_tokens:
                overlaps += (
                    (image, max(start, image.start), min(end, image.end), offset - start)
                    for image in sequence.request.images
                    if image.start < end and start < image.end
                )
            offset += end - start

        features = self._features({image.digest: image for image, *_ in overlaps}, embeddings)
        for image, first, last, shift in overlaps:
            part = features[image.digest][first - image.start : last - image.start]
            embeddings[first + shift : last + shift] = part

    def _features(self, images: dict[bytes, ImageSpan], like: Tensor) -> dict[bytes, Tensor]:
        features = {digest: self.cache[digest] for digest in images if digest in self.cache}
        missing = [image for digest, image in images.items() if digest not in features]
        shape = (self.tower.side, self.tower.side, 3)
        for first in range(0, len(missing), self.tiles_per_pass):
            group = missing[first : first + self.tiles_per_pass]
            pixels = np.stack([np.frombuffer(i.pixels, np.uint8).reshape(shape) for i in group])
            for image, tile in zip(group, self.tower(upload(pixels, like.device)), strict=True):
                # A view would keep the whole pass alive for as long as one tile is cached.
                features[image.digest] = self.cache[image.digest] = tile.clone()
            self.tiles_encoded += len(group)
        return features
