"""Puts image features in place of their placeholders' embeddings, running the tower if it must."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import torch
from cachetools import LRUCache
from torch import Tensor

from radixq_worker.engine.image_span import ImageSpan
from radixq_worker.engine.runner.transfer import upload
from radixq_worker.engine.scheduling.scheduler import Chunk
from radixq_worker.models.vision.interface import Tower
from radixq_worker.models.vision.pixels import Pixels


class _Overlap(NamedTuple):
    """Some of an image's tokens, and where in the batch they go."""

    source: slice
    target: slice


class ImageEncoder:
    def __init__(self, tower: Tower, tiles_per_pass: int, cache_bytes: int) -> None:
        self.tower = tower
        self.tiles_per_pass = tiles_per_pass
        self.tiles_encoded = 0
        self.cache: LRUCache[bytes, Tensor] = LRUCache(cache_bytes, lambda tensor: tensor.nbytes)
        self._pass_bytes = tiles_per_pass * len(tower.blank_tile().data)
        # What the next step will go on with, however small the cache or large the image.
        self._unfinished: dict[bytes, Tensor] = {}

    def fill(self, planes: Tensor, chunks: Iterable[Chunk]) -> None:
        """`planes` is `[planes, tokens, hidden]`, with the chunks in order. A chunk may begin or
        end inside an image."""
        wanted: dict[bytes, Pixels] = {}
        overlaps: dict[bytes, list[_Overlap]] = {}
        for image, overlap in _overlaps(chunks):
            wanted[image.digest] = image.pixels
            overlaps.setdefault(image.digest, []).append(overlap)

        unfinished = {}
        for digest, features in self._features(wanted, planes.device):
            for source, target in overlaps[digest]:
                planes[:, target] = features[:, source]
                if source.stop < features.shape[1]:
                    unfinished[digest] = features
        self._unfinished = unfinished

    def encode(self, parts: Sequence[Pixels], device: torch.device) -> list[Tensor]:
        """One pass of the tower."""
        data = np.concatenate([np.frombuffer(part.data, np.uint8) for part in parts])
        self.tiles_encoded += sum(part.tiles for part in parts)
        # A view would keep the whole pass alive for as long as one part is cached.
        return [features.clone() for features in self.tower(upload(data, device), parts)]

    def _features(
        self, wanted: dict[bytes, Pixels], device: torch.device
    ) -> Iterator[tuple[bytes, Tensor]]:
        """A pass at a time, since a step may need a few tokens each of many large images."""
        passes: list[list[bytes]] = []
        room = 0
        for digest, pixels in wanted.items():
            if (known := self.cache.get(digest, self._unfinished.get(digest))) is not None:
                yield digest, known
                continue
            if not passes or len(pixels.data) > room:
                passes.append([])
                room = self._pass_bytes
            passes[-1].append(digest)
            room -= len(pixels.data)
        for digests in passes:
            encoded = self.encode([wanted[digest] for digest in digests], device)
            for digest, features in zip(digests, encoded, strict=True):
                with suppress(ValueError):  # it is larger than the whole cache
                    self.cache[digest] = features
                yield digest, features


def _overlaps(chunks: Iterable[Chunk]) -> Iterator[tuple[ImageSpan, _Overlap]]:
    offset = 0
    for sequence, start, end, _ in chunks:
        for image in sequence.request.images if start < sequence.num_prompt_tokens else ():
            first, last = max(start, image.start), min(end, image.end)
            if first < last:
                source = slice(first - image.start, last - image.start)
                yield image, _Overlap(source, slice(offset + first - start, offset + last - start))
        offset += end - start
