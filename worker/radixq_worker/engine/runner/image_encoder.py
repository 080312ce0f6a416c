"""Replaces the embeddings of image placeholders with features from the vision tower."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np
import torch
from cachetools import LRUCache
from torch import Tensor

from radixq_worker.engine.plan import ImageSlice
from radixq_worker.engine.runner.transfer import upload
from radixq_worker.models.vision.interface import Tower
from radixq_worker.models.vision.pixels import Pixels


class ImageEncoder:
    def __init__(self, tower: Tower, tiles_per_pass: int, cache_bytes: int) -> None:
        self.tower = tower
        self.tiles_per_pass = tiles_per_pass
        self.tiles_encoded = 0
        self.cache: LRUCache[bytes, Tensor] = LRUCache(cache_bytes, lambda tensor: tensor.nbytes)
        self._pass_bytes = tiles_per_pass * len(tower.blank_tile().data)
        # Images that the next step continues. They stay even if the cache cannot hold them.
        self._unfinished: dict[bytes, Tensor] = {}

    def fill(self, embeds: Tensor, slices: Iterable[ImageSlice]) -> None:
        """`embeds` is `[planes, tokens, hidden]`."""
        by_image: dict[bytes, list[ImageSlice]] = {}
        for each in slices:
            by_image.setdefault(each.image.digest, []).append(each)
        wanted = {digest: own[0].image.pixels for digest, own in by_image.items()}
        unfinished = {}
        for digest, features in self._features(wanted, embeds.device):
            for _, source, target in by_image[digest]:
                embeds[:, target] = features[:, source]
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
