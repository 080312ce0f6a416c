"""Brings pixels from the service's shared memory to the device, and makes any edits left to it."""

import mmap
import os
from collections.abc import Sequence
from itertools import groupby

import numpy as np
import torch
from PIL.Image import Resampling
from torch import Tensor

from radixq_worker.engine.protocol import BLANK, ImageSpan, Pixels
from radixq_worker.engine.runner.transfer import pinned, upload
from radixq_worker.kernels import Kernels
from radixq_worker.kernels.resampling import filter_taps
from radixq_worker.models.vision.pixels import Crop, Edit, Editor, Resize, rgb_bytes


class TileReader:
    def __init__(self, fd: int, size: int, kernels: Kernels, device: torch.device) -> None:
        os.ftruncate(fd, size)
        self._memory = pinned(np.frombuffer(mmap.mmap(fd, size), np.uint8), device)
        self._kernels = kernels
        self._device = device

    def read(self, images: Sequence[ImageSpan]) -> Tensor:
        """The bytes of each of their tiles in turn."""
        tiles = []
        for pixels, same in groupby(images, lambda image: image.pixels):
            assert pixels is not None
            parts = [image.part for image in same]
            if pixels.is_original:
                width, height = size = parts[0].tiles[0].original
                original = self._fetch(pixels, rgb_bytes(size)).view(height, width, 3)
                editor = Editor(original, self._apply)
                tiles += [editor.make(tile.edits).flatten() for p in parts for tile in p.tiles]
            else:
                tiles += [self._fetch(pixels, part.num_bytes) for part in parts]
        return torch.cat(tiles)

    def warm_up(self) -> None:
        self._resampled(self._fetch(BLANK, 3).view(1, 1, 3), 2, Resampling.BICUBIC)

    def _fetch(self, pixels: Pixels, num_bytes: int) -> Tensor:
        data, done = torch.empty(num_bytes, dtype=torch.uint8, device=self._device), 0
        for offset, length in pixels.extents:
            piece = self._memory[offset : offset + length]
            data[done : done + length].copy_(piece, non_blocking=True)
            done += length
        return data

    def _apply(self, picture: Tensor, edit: Edit) -> Tensor:
        return self._resized(picture, edit) if isinstance(edit, Resize) else _cropped(picture, edit)

    def _resized(self, picture: Tensor, resize: Resize) -> Tensor:
        """As Pillow does: the rows first, and then the columns."""
        (height, width, _), (new_width, new_height) = picture.shape, resize.size
        if new_width != width:
            picture = self._resampled(picture, new_width, resize.resample)
        if new_height != height:
            picture = self._resampled(picture.reshape(1, height, -1), new_height, resize.resample)
        return picture.view(new_height, new_width, 3)

    def _resampled(self, lines: Tensor, length: int, resample: int) -> Tensor:
        taps = upload(filter_taps(lines.shape[1], length, resample), self._device)
        return self._kernels.resample(lines.contiguous(), taps)


def _cropped(picture: Tensor, crop: Crop) -> Tensor:
    (width, height), left, top = crop.size, crop.left, crop.top
    inside = picture[max(top, 0) : top + height, max(left, 0) : left + width]
    if inside.shape == (height, width, 3):
        return inside
    canvas = picture.new_empty(height, width, 3)
    for channel, level in zip(canvas.unbind(2), crop.fill, strict=True):
        channel.fill_(level)
    canvas[max(-top, 0) :, max(-left, 0) :][: inside.shape[0], : inside.shape[1]] = inside
    return canvas
