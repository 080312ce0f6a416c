"""Tokens are laid out from an image's size, which must be known without decoding it."""

import io
from unittest import mock

import pytest
from PIL import ExifTags, Image, PngImagePlugin

from radixq_shared import image_files
from tests.support.vision_rig import noise, png


@pytest.mark.parametrize("orientation", [1, 3, 6, 7])
@pytest.mark.parametrize("format", image_files.FORMATS)
def test_the_shown_size_is_that_of_the_decoded_picture(format, orientation):
    file, exif = io.BytesIO(), Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    noise(96, 64).save(file, format, exif=exif.tobytes())
    assert image_files.shown_size(file.getvalue()) == image_files.decode(file.getvalue()).size


def test_a_png_whose_orientation_follows_its_pixels():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    data = png(noise(96, 64), exif=exif)
    start, end, last = (data.index(kind) - 4 for kind in (b"eXIf", b"IDAT", b"IEND"))
    moved = data[:start] + data[end:last] + data[start:end] + data[last:]
    assert image_files.decode(moved).size == (64, 96)
    with mock.patch.object(PngImagePlugin.PngImageFile, "load") as load:
        assert image_files.shown_size(moved) == (64, 96)
        assert image_files.shown_size(data[:start] + data[end:]) == (96, 64)
    load.assert_not_called()
