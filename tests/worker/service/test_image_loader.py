"""From stored files to shared pixels: fairness, limits on memory, and when it is given back."""

import asyncio
import hashlib
import os
import threading
from contextlib import ExitStack, closing
from types import SimpleNamespace
from unittest import mock

import pytest
from PIL import Image
from sqlalchemy import insert

from radixq import process
from radixq_shared import image_files
from radixq_shared.errors import RequestError
from radixq_shared.store.schema import images
from radixq_worker.engine.protocol import ImageSpan, new_pixel_file
from radixq_worker.models.vision.pixels import Grid, Part, Picture
from radixq_worker.service.attempts.end import AttemptEnd, EndSignal
from radixq_worker.service.images.loader import ImageLoader
from tests.support.engines import request
from tests.support.memory_caps import memory_cap
from tests.support.vision_rig import noise, png

MIB = 1 << 20
BICUBIC = Image.Resampling.BICUBIC


class Rig:
    def __init__(self, db, store, file, memory, device):
        capacity = SimpleNamespace(device=device, image_memory=memory, pixel_memory=memory // 2)
        self.db, self.file, self.fenced = db, file, []
        engine = SimpleNamespace(capacity=capacity, pixel_file=file, after_fence=self.fenced.append)
        self.loader = ImageLoader(store, engine)

    def put(self, picture):
        data = png(picture, compress_level=1)
        key = hashlib.sha256(data).hexdigest()
        self.db(lambda connection: connection.execute(insert(images).values(sha256=key, data=data)))
        return key

    async def load(self, tenant, keys, side=32, resample=BICUBIC):
        """A job that has ended, though the engine has not said so. Each image is one tile."""
        files, spans = await self.loader.inspect(tenant, set(keys)), []
        for key in keys:
            tile = Picture(files[key].size).resize((side, side), resample)
            spans.append(ImageSpan(b"", 0, 1, Part((tile,), 1, Grid(1, 1)), key))
        with ExitStack() as held:
            [loaded] = await self.loader.load(tenant, [request([0], 1, spans)], files, held)
        return [span.pixels for span in loaded.images]

    def pass_fences(self):
        while self.fenced:
            self.fenced.pop()()

    def read(self, pixels):
        return b"".join(os.pread(self.file.fileno(), size, at) for at, size in pixels.extents)


@pytest.fixture
def database_url(tmp_path):
    return f"sqlite:///{tmp_path}/radixq.db"


@pytest.fixture
def rig_with(db, store):
    with ExitStack() as stack:

        def start(memory=1024 * MIB, device="cpu"):
            rig = Rig(db, store, stack.enter_context(new_pixel_file()), memory, device)
            stack.enter_context(closing(rig.loader))
            return rig

        yield start


@pytest.fixture
def decoder(monkeypatch):
    """Records the width of each picture that is decoded. Those of 200 wait for `go`."""
    state = SimpleNamespace(widths=[], began=threading.Event(), go=threading.Event())

    def decode(data, real=image_files.decode):
        state.widths.append((picture := real(data)).width)
        if picture.width == 200:
            state.began.set()
            assert state.go.wait(30)
        return picture

    monkeypatch.setattr(image_files, "decode", decode)
    yield state
    state.go.set()


@pytest.mark.parametrize("memory", [1024 * MIB, 2 * MIB], ids=["threads", "memory"])
async def test_one_tenants_large_images_do_not_keep_another_waiting(rig_with, decoder, memory):
    rig = rig_with(memory)
    large = [rig.put(noise(200, 200, seed)) for seed in range(8)]
    flood = asyncio.gather(*(rig.load("a", large[start::4]) for start in range(4)))
    await asyncio.to_thread(decoder.began.wait)
    await asyncio.wait_for(rig.load("b", [rig.put(noise(30, 20))]), 20)
    assert decoder.widths.count(200) <= (1 if memory == 2 * MIB else 2)
    decoder.go.set()
    while not (await asyncio.wait([flood], timeout=0.01))[0]:
        rig.pass_fences()
    assert len(flood.result()) == 4


async def test_large_images_of_many_tenants_fit_under_a_cap_on_memory(rig_with):
    """Each takes 128 MB to decode, and there are threads for all four."""
    process._give_large_blocks_back()  # as a worker does, or each thread keeps up to 64 MB
    rig, tenants = rig_with(), "abcd"
    small, large = (rig.put(Image.new("RGBA", (side, side), "red")) for side in (500, 4000))
    await asyncio.gather(*(rig.load(tenant, [small]) for tenant in tenants))
    with memory_cap(300):
        loaded = await asyncio.gather(*(rig.load(tenant, [large]) for tenant in tenants))
    assert {rig.read(pixels) for [pixels] in loaded} == {b"\xff\0\0" * 32 * 32}


async def test_a_request_with_too_many_pixels_is_refused_undecoded(rig_with, decoder):
    rig = rig_with(4 * MIB)
    keys = [rig.put(noise(9, 9, seed)) for seed in range(3)]
    with pytest.raises(RequestError, match=r"1\.5 MiB of resized pixels.*1\.0 MiB.*--image-memory"):
        await rig.load("a", keys, side=400)
    assert not decoder.widths
    assert len(await rig.load("a", keys[:2] * 3, side=400)) == 6


async def test_pixels_stay_until_the_engine_is_done_with_them(rig_with):
    rig, pictures = rig_with(4 * MIB), [noise(9, 9, seed) for seed in range(12)]
    keys, running = [*map(rig.put, pictures)], []
    sides = [560, 200, 410, 330, 570, 90] * 2  # any two of the large ones overflow the memory
    for key, picture, side in zip(keys, pictures, sides, strict=True):
        loading = asyncio.create_task(rig.load("a", [key], side))
        while not (await asyncio.wait([loading], timeout=0.02))[0]:
            if running and rig.loader._pixels.budget._queues:
                running.pop(0)
                rig.fenced.pop(0)()
        running.append((*loading.result(), picture.resize((side, side), BICUBIC).tobytes()))
        assert all(rig.read(pixels) == expected for pixels, expected in running)
    assert os.fstat(rig.file.fileno()).st_size == 2 * MIB


async def test_an_image_is_decoded_once_for_each_tenant(rig_with, decoder):
    rig = rig_with()
    key = rig.put(noise(30, 20))
    first, second = await asyncio.gather(rig.load("a", [key]), rig.load("a", [key]))
    rig.pass_fences()
    assert first == second == await rig.load("a", [key]) != await rig.load("b", [key])
    assert len(decoder.widths) == 2


async def test_an_attempt_that_ends_stops_decoding_and_gives_its_memory_back(rig_with, decoder):
    rig, signal = rig_with(), EndSignal()
    keys = [rig.put(noise(200, 200, seed)) for seed in range(3)]
    attempt = asyncio.create_task(signal.interrupts(rig.load("a", keys)))
    await asyncio.to_thread(decoder.began.wait)
    signal.set(AttemptEnd.CANCELLED)
    assert not (await asyncio.wait([attempt], timeout=0.05))[0]  # a thread has yet to write
    decoder.go.set()
    assert await attempt is None
    rig.pass_fences()
    assert (decoder.widths, rig.loader._pixels.budget.used, rig.loader._working.used) == (
        [200],
        0,
        0,
    )


async def test_files_too_large_to_keep_are_read_again(rig_with):
    rig, pictures = rig_with(), [noise(9, 9), noise(500, 400)]
    keys = [*map(rig.put, pictures)]
    files = await rig.loader.inspect("a", keys)
    assert [type(files[key].content) for key in keys] == [bytes, int]
    expected = [picture.resize((32, 32), BICUBIC).tobytes() for picture in pictures]
    assert [*map(rig.read, await rig.load("a", keys))] == expected


async def test_a_damaged_image_is_refused_every_time(rig_with):
    rig = rig_with()
    key = rig.put(noise(30, 20))
    for _ in range(2):
        with (
            mock.patch.object(image_files, "shown", side_effect=OSError("broken data stream")),
            pytest.raises(RequestError, match="An image is damaged: broken data stream"),
        ):
            await rig.load("a", [key])


async def test_a_gpu_gets_originals_while_there_is_room_and_it_can_resize_them(rig_with):
    rig, picture = rig_with(4 * MIB, "cuda:0"), noise(400, 380)
    first, second, third = rig.put(picture), rig.put(noise(400, 381)), rig.put(noise(400, 382))
    [nearest] = await rig.load("a", [first], resample=Image.Resampling.NEAREST)
    [strip] = await rig.load("a", [rig.put(noise(20, 300))])
    assert not nearest.is_original
    assert not strip.is_original
    rig.pass_fences()
    loaded = [(await rig.load("a", [key]))[0] for key in (first, second, third, first)]
    assert [pixels.is_original for pixels in loaded] == [True, True, False, True]
    assert rig.read(loaded[0]) == picture.tobytes()
