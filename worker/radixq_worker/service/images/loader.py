"""Reads a job's images, and decodes them into the memory that the engine shares."""

import asyncio
import os
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from radixq_shared import image_files
from radixq_shared.errors import RequestError
from radixq_shared.fair_executor import FairExecutor
from radixq_shared.store import Store
from radixq_shared.store.jobs import images
from radixq_worker.engine.protocol import Extents, Request
from radixq_worker.models.vision.pixels import Size
from radixq_worker.service.engine_client.client import EngineClient
from radixq_worker.service.images.budget import MemoryBudget, Sizes
from radixq_worker.service.images.forms import (
    WORKING_BYTES_PER_PIXEL,
    Form,
    tiled_forms,
    with_pixels,
)
from radixq_worker.service.images.pixel_store import PixelStore, footprint

T = TypeVar("T")

# A job may keep this much of its files. Larger ones are read each time, once there is room.
KEPT_BYTES = 1 << 20


class StoredFile(NamedTuple):
    content: bytes | int  # or only its length, if it is too large to keep
    size: Size  # of its picture


class ImageLoader:
    """Half of --image-memory holds the pixels of running jobs, and half is for making them.

    Its methods raise `RequestError`."""

    def __init__(self, store: Store, engine: EngineClient) -> None:
        capacity = engine.capacity
        self._store = store
        self._engine = engine
        self._has_gpu = capacity.device.startswith("cuda")
        self._pixels = PixelStore(engine.pixel_file, capacity.pixel_memory)
        self._working = MemoryBudget(capacity.image_memory - capacity.pixel_memory)
        threads = min(os.cpu_count() or 1, 16) if self._has_gpu else 2
        self._executor = FairExecutor(threads, "images")
        image_files.reuse_memory(threads)

    async def inspect(self, tenant: str, keys: Collection[str]) -> dict[str, StoredFile]:
        contents = await self._store.read_patiently(
            images.read_small, keys, KEPT_BYTES // len(keys)
        )
        sizes = await self._with_files(tenant, contents, 0, _sizes)
        return {key: StoredFile(contents[key], sizes[key]) for key in keys}

    async def load(
        self, tenant: str, requests: list[Request], files: dict[str, StoredFile], held: ExitStack
    ) -> list[Request]:
        """The requests with their pixels, which stay until `held` closes."""
        forms = tiled_forms(span for request in requests for span in request.images)
        self._check_total(forms)
        if self._has_gpu:
            forms = list(self._with_originals(tenant, forms))
        # If tenants shared pixels, one could tell from the time taken what another had sent.
        sizes: Sizes = {(tenant, form): footprint(form.lengths) for form in forms}
        await self._pixels.budget.acquire(tenant, sizes)
        held.callback(self._engine.after_fence, partial(self._pixels.budget.release, sizes))
        blocks = {form: await self._blocks(tenant, form, files[form.file]) for form in forms}
        return [replace(each, images=with_pixels(each.images, blocks)) for each in requests]

    def close(self) -> None:
        self._executor.close()

    def _check_total(self, tiled: list[Form]) -> None:
        total, limit = sum(footprint(form.lengths) for form in tiled), self._pixels.size // 2
        if total > limit:
            raise RequestError(
                f"The images make {total / 2**20:.1f} MiB of resized pixels, and a request may "
                f"have {limit / 2**20:.1f} MiB, which is a quarter of the worker's --image-memory.",
                code="invalid_image",
                param="prompts",
            )

    def _with_originals(self, tenant: str, tiled: list[Form]) -> Iterator[Form]:
        """Leave the resizing to the GPU, unless the originals would crowd other jobs out."""
        budget = self._pixels.budget
        room = self._pixels.size // 2 - sum(footprint(form.lengths) for form in tiled)
        for form in tiled:
            original = form._replace(is_original=True)
            extra = footprint(original.lengths) - footprint(form.lengths)
            crowd = 0 if (tenant, original) in budget else budget.used
            is_cached = (tenant, form) in self._pixels
            if extra <= max(room - crowd, 0) and not is_cached and form.suits_gpu:
                room -= extra
                yield original
            else:
                yield form

    async def _blocks(self, tenant: str, form: Form, file: StoredFile) -> list[Extents]:
        entry = self._pixels.entry((tenant, form), form.lengths)

        def write(files: dict[str, bytes]) -> None:
            for block, picture in zip(entry.blocks, form.render(files[form.file]), strict=True):
                self._pixels.write(block, picture)

        async with entry.lock:
            if not entry.is_written:
                cost = WORKING_BYTES_PER_PIXEL * form.largest_area
                await self._with_files(tenant, {form.file: file.content}, cost, write)
                entry.is_written = True
        return entry.blocks

    async def _with_files(
        self,
        tenant: str,
        contents: dict[str, bytes | int],
        cost: int,
        work: Callable[[dict[str, bytes]], T],
    ) -> T:
        """Do the work once there is memory for its `cost`, and for the files that are not kept."""
        files = {key: each for key, each in contents.items() if isinstance(each, bytes)}
        unread = {key: each for key, each in contents.items() if isinstance(each, int)}
        await self._working.acquire(tenant, sizes := {object(): cost + sum(unread.values())})
        try:
            if unread:
                files |= await self._store.read_patiently(images.read, unread)
            return await _outcome(self._executor.submit(tenant, work, files))
        except image_files.BadImage as error:
            message = f"An image {error}."
            raise RequestError(message, code="invalid_image", param="prompts") from None
        finally:
            self._working.release(sizes)


async def _outcome(task: Future[T]) -> T:
    """If this is cancelled, it still waits for a thread that has begun, which is using memory."""
    outcome = asyncio.wrap_future(task)
    try:
        return await asyncio.shield(outcome)
    finally:
        if not task.done() and not task.cancel():
            await asyncio.gather(outcome, return_exceptions=True)


def _sizes(files: dict[str, bytes]) -> dict[str, Size]:
    return {key: image_files.shown_size(data) for key, data in files.items()}
