"""Files that hold several pictures: each page reaches the job, or the request is refused."""

import io
import struct
from unittest import mock

import numpy as np
import pytest
from PIL import Image, TiffImagePlugin
from PIL.ExifTags import Base as Tag

from radixq_gateway.dialects.openai.chat import ChatRequest
from radixq_gateway.dialects.openai.responses.request import ResponsesRequest
from radixq_gateway.dialects.sglang.generate import GenerateRequest
from radixq_gateway.images.loader import ImageLoader
from radixq_gateway.jobs.resolver import Resolver
from radixq_gateway.translation.draft import ImageSource
from radixq_shared import image_files
from radixq_shared.errors import RequestError
from radixq_shared.settings import RequestLimits
from tests.support.chats import Chat, data_url

RED, GREEN, BLUE = (255, 0, 0), (0, 255, 0), (0, 0, 255)


def flat(colour, size=(64, 32)):
    return Image.new("RGB", size, colour)


def noise(seed, size=(64, 64)):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (*size, 3), np.uint8))


def tiff(*frames):
    """A frame is a picture, or a picture and the options to save it with."""
    file = io.BytesIO()
    with TiffImagePlugin.AppendingTiffWriter(file) as writer:
        for frame in frames:
            image, options = frame if isinstance(frame, tuple) else (frame, {})
            image.save(writer, "TIFF", **options)
            writer.newFrame()
    return file.getvalue()


def reduced(colour):
    return flat(colour, (8, 4)), {"tiffinfo": {Tag.NewSubfileType: 1}}


def several(format, *colours):
    file, (first, *others) = io.BytesIO(), map(flat, colours)
    first.save(file, format, save_all=True, append_images=others)
    return file.getvalue()


def chat(*parts):
    return ChatRequest(model="m", messages=Chat([parts]).for_openai())


@pytest.fixture
def resolve(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", None)  # to be restored afterwards

    async def resolve(request, **limits):
        resolver = Resolver({ImageSource: ImageLoader(RequestLimits(**limits))})
        try:
            return await resolver.resolve(request.draft(), None)
        finally:
            await resolver.close()

    return resolve


def seen(request, files):
    """What a worker makes of each image."""
    assert {image.sha256 for image in request.images} == set(files)
    return [image_files.decode(files[image.sha256]) for image in request.images]


def colours(request, files):
    return [picture.getpixel((0, 0)) for picture in seen(request, files)]


async def test_pages_stand_where_their_file_stood(resolve):
    first, second = tiff(flat(RED), flat(GREEN), flat(BLUE)), tiff(flat(RED), flat(BLUE))
    request, files = await resolve(chat("A", first, "B", second, first, "C"))
    [message] = request.prompts[0].messages
    assert "".join(p if isinstance(p, str) else "." for p in message.parts) == "A...B.....C"
    assert colours(request, files) == [RED, GREEN, BLUE, RED, BLUE, RED, GREEN, BLUE]
    assert {image.detail for image in request.images} == {"low"}


async def test_pages_in_a_tools_result(resolve):
    output = [{"type": "input_image", "image_url": data_url(tiff(flat(RED), flat(BLUE)))}]
    item = {"type": "function_call_output", "call_id": "c", "output": output}
    assert colours(*await resolve(ResponsesRequest(model="m", input=[item]))) == [RED, BLUE]


async def test_each_page_looks_as_it_would_alone(resolve):
    fax = {"compression": "group4", "dpi": (200, 100)}
    frames = [
        (noise(0).convert("1"), fax),
        (noise(1), {"tiffinfo": {Tag.ResolutionUnit: 1}}),
        (noise(2, (16, 48)), {"tiffinfo": {Tag.Orientation: 6}}),
        Image.fromarray(np.full((8, 8), 0x4040, np.uint16)),
        Image.new("RGBA", (8, 8), (0, 0, 0, 0)),
        (noise(3).convert("CMYK"), {"compression": "tiff_lzw"}),
    ]
    pages = seen(*await resolve(chat(tiff(*frames))))
    alone = [image_files.decode(tiff(frame)) for frame in frames]
    assert [page.size for page in pages[:3]] == [(64, 128), (64, 64), (16, 48)]
    assert [page.tobytes() for page in pages] == [page.tobytes() for page in alone]


async def test_a_scan_in_jpeg_stays_a_jpeg(resolve):
    frames = [(noise(seed, (8, 8)).resize((256, 256)), {"compression": "jpeg"}) for seed in (0, 1)]
    request, files = await resolve(chat(tiff(*frames)))
    assert {image_files.media_type(data) for data in files.values()} == {"image/jpeg"}
    for page, frame in zip(seen(request, files), frames, strict=True):
        assert np.abs(np.array(page, int) - np.array(image_files.decode(tiff(frame)))).mean() < 1.5


async def test_thumbnails_and_masks_are_not_pages(resolve):
    mask = Image.new("1", (64, 32)), {"tiffinfo": {Tag.NewSubfileType: 4}}
    data = tiff(reduced(GREEN), flat(RED), mask, reduced(GREEN), flat(BLUE))
    # Pillow writes no real mask, whose photometric interpretation is 4.
    black_is_zero = struct.pack("<HHII", Tag.PhotometricInterpretation, 3, 1, 1)
    assert data.count(black_is_zero) == 1
    data = data.replace(black_is_zero, struct.pack("<HHII", Tag.PhotometricInterpretation, 3, 1, 4))
    assert colours(*await resolve(chat(data))) == [RED, BLUE]


@pytest.mark.parametrize(
    "data",
    [
        tiff(flat(RED), reduced(RED), reduced(RED)),
        several("MPO", RED, BLUE),
        several("HEIF", RED, BLUE),
        several("GIF", RED),
    ],
    ids=["pyramid", "MPO", "HEIF", "still GIF"],
)
async def test_a_file_with_one_main_picture_is_stored_as_it_came(resolve, data):
    request, files = await resolve(chat(data), max_images=1)
    assert list(files.values()) == [data]
    assert colours(request, files) == [pytest.approx(RED, abs=3)]


@pytest.mark.parametrize("format", ["GIF", "PNG", "WEBP", "AVIF"])
async def test_an_animation_is_refused(resolve, format):
    with pytest.raises(RequestError, match=r"Image 1 \(messages\[0\].content\[0\]\) is an anim"):
        await resolve(chat(several(format, RED, BLUE)))


@pytest.mark.parametrize(
    ("limit", "enough", "message"),
    [
        ("max_images", 4, "Image 2 .* has 3 pages, which makes 4 images, and --max-images is 3"),
        ("max_image_pixels", 10_000, "page 3 has 10000, and --max-image-pixels is 9999"),
    ],
)
async def test_pages_are_counted_before_any_is_decoded(resolve, limit, enough, message):
    request = chat(tiff(flat(RED)), tiff(flat(RED), flat(GREEN), flat(BLUE, (100, 100))))
    assert len(seen(*await resolve(request, **{limit: enough}))) == 4
    with (
        mock.patch.object(TiffImagePlugin.TiffImageFile, "load", side_effect=AssertionError),
        pytest.raises(RequestError, match=message),
    ):
        await resolve(request, **{limit: enough - 1})


@pytest.mark.parametrize("limit", ["max_image_bytes", "max_body_bytes"])
async def test_pages_that_grow_are_held_to_the_limits_on_bytes(resolve, limit):
    data = tiff(*((noise(seed).quantize(), {}) for seed in (0, 1)))  # a byte for each pixel
    with pytest.raises(RequestError, match="--" + limit.replace("_", "-")):
        await resolve(chat(data), **{limit: len(data)})


async def test_a_file_that_ends_before_its_last_page_is_refused(resolve):
    data = tiff(flat(RED), flat(BLUE))
    with pytest.raises(RequestError, match=r"has a page, number 2, that is damaged"):
        await resolve(chat(data[:-1000]))
    with pytest.raises(RequestError, match="is damaged"), pytest.warns(UserWarning, match="EXIF"):
        await resolve(chat(data[: len(tiff(flat(RED))) + 10]))


async def test_a_raw_prompt_has_no_place_for_pages(resolve):
    def generate(*frames):
        return GenerateRequest(text="<image>Hi", image_data=data_url(tiff(*frames)))

    assert colours(*await resolve(generate(reduced(GREEN), flat(RED)))) == [RED]
    with pytest.raises(RequestError, match="has 2 pages, and a raw prompt has one place"):
        await resolve(generate(flat(RED), flat(BLUE)))
