"""JPEGs that are too large to decode whole, or that end early."""

import hashlib

import numpy as np
import pytest
from PIL import Image, ImageCms

from radixq_gateway.images.jpeg import checked_jpeg
from radixq_gateway.images.loader import ImageLoader
from radixq_gateway.translation.draft import Draft, ImageSource
from radixq_shared import image_files
from radixq_shared.image_files import BadImage
from radixq_shared.jobs import Sampling
from radixq_shared.settings import RequestLimits
from tests.shared.test_image_files import assert_shows, halves, saved

SIZE, PIXELS = (640, 320), 640 * 320
WIDE = halves().resize(SIZE)
NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (80, 160, 3), np.uint8))
PHOTO = NOISE.resize(SIZE)
KINDS = {
    "baseline": saved(PHOTO, "JPEG"),
    "progressive": saved(PHOTO, "JPEG", progressive=True),
    "restart markers": saved(PHOTO, "JPEG", restart_marker_rows=1),
    "grey": saved(PHOTO.convert("L"), "JPEG"),
    "CMYK": saved(PHOTO.convert("CMYK"), "JPEG"),
}
each_kind = pytest.mark.parametrize("data", KINDS.values(), ids=KINDS)


@each_kind
def test_a_file_within_the_limit_is_stored_as_it_is(data):
    for file in (data, data + b"\0\0\0\x18ftypmp42\xff\xd8"):
        assert checked_jpeg(file, PIXELS) == file


@pytest.mark.parametrize(("limit", "scale"), [(PIXELS - 1, 2), (PIXELS // 2, 2), (PIXELS // 4, 4)])
@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
def test_a_larger_file_is_reduced(limit, scale, mode):
    expected = WIDE.convert(mode).convert("RGB").reduce(scale)
    assert_shows(checked_jpeg(saved(WIDE.convert(mode), "JPEG"), limit), expected)


def test_a_reduced_photo_keeps_its_orientation_and_profile_and_not_its_depth_map():
    exif, profile = Image.Exif(), ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    exif[0x0112] = 6
    extras = {"exif": exif, "icc_profile": profile, "append_images": [NOISE], "save_all": True}
    reduced = checked_jpeg(saved(WIDE.rotate(90, expand=True), "MPO", **extras), PIXELS // 2)
    assert_shows(reduced, WIDE.reduce(2))
    assert profile in reduced


def test_a_progressive_file_is_limited_by_its_coefficients():
    assert image_files.shown_size(checked_jpeg(KINDS["progressive"], PIXELS // 3)) == (160, 80)
    with pytest.raises(BadImage, match="save it as a baseline JPEG"):
        checked_jpeg(saved(PHOTO, "JPEG", progressive=True, subsampling="4:4:4"), PIXELS // 3)


def test_a_file_past_the_limit_for_jpegs_is_refused_by_its_header():
    with pytest.raises(BadImage, match=f"{PIXELS}, and a JPEG may have 4 times"):
        checked_jpeg(KINDS["baseline"][:700], PIXELS // 4 - 1)


@each_kind
@pytest.mark.parametrize("ending", [b"", b"\xff", b"\xff\x02junk\xff\xda\0\0"])
def test_the_end_marker_is_not_needed(data, ending):
    assert image_files.decode(checked_jpeg(data[:-2] + ending, PIXELS)) == image_files.decode(data)


@each_kind
@pytest.mark.parametrize("limit", [PIXELS, PIXELS // 2])
def test_a_file_that_ends_a_little_early_shows_what_it_has(data, limit):
    whole, cut = (
        np.array(image_files.decode(checked_jpeg(file, limit)), int)
        for file in (data, data[: len(data) * 9 // 10])
    )
    assert np.abs(whole - cut)[: len(whole) * 8 // 10].mean() < 3


@each_kind
@pytest.mark.parametrize("percent", [0.2, 5, 30])
def test_a_file_that_is_mostly_missing_is_damaged(data, percent):
    with pytest.raises(BadImage, match="is damaged"):
        checked_jpeg(data[: int(len(data) * percent / 100)], PIXELS)


async def test_a_job_refers_to_the_reduced_file(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", None)  # to be restored afterwards
    loader = ImageLoader(RequestLimits(max_image_pixels=PIXELS // 4))
    draft = Draft(model="m", prompts=[], sampling=Sampling())
    [[image]], files = await loader.load([ImageSource("p", KINDS["baseline"])], draft, None)
    await loader.close()
    [(key, data)] = files.items()
    assert image.sha256 == key == hashlib.sha256(data).hexdigest()
    assert image_files.shown_size(data) == (160, 80)
