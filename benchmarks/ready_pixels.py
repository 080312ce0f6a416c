"""Pixels for an engine that runs without a service. They are written once, and never freed."""

import os
import threading
from collections.abc import Mapping
from dataclasses import replace

from PIL import Image

from radixq_shared.image_files import shown_size
from radixq_shared.jobs import Prompt
from radixq_worker.engine.protocol import Extents, new_pixel_file
from radixq_worker.inputs.prompts import EncodedPrompt, PromptEncoder
from radixq_worker.service.images.forms import Form, tiled_forms, with_pixels


class ReadyPixels:
    def __init__(self) -> None:
        with new_pixel_file() as file:
            self.fd = os.dup(file.fileno())
        self._blocks: dict[Form, list[Extents]] = {}
        self._end = 0
        self._lock = threading.Lock()

    def encode(
        self,
        encoder: PromptEncoder,
        prompt: Prompt,
        files: Mapping[str, bytes],
        tenant: str = "",
        as_originals: bool = False,
    ) -> EncodedPrompt:
        """With `as_originals`, the engine resizes every picture that it can."""
        sizes = {key: shown_size(data) for key, data in files.items()}
        encoded, blocks = encoder.encode(prompt, sizes, tenant), {}
        for tiled in tiled_forms(encoded.images):
            form = tiled._replace(is_original=as_originals and tiled.suits_gpu)
            if form not in self._blocks:
                self._blocks[form] = [*map(self._write, form.render(files[form.file]))]
            blocks[form] = self._blocks[form]
        return replace(encoded, images=with_pixels(encoded.images, blocks))

    def _write(self, picture: Image.Image) -> Extents:
        data = picture.tobytes()
        with self._lock:
            offset, self._end = self._end, self._end + len(data)
        return ((offset, os.pwrite(self.fd, data, offset)),)
