import io

import numpy as np
import pytest
from PIL import Image

from radixq_shared import pictures


def saved(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def halves(mode="RGB"):
    """Red on the left and blue on the right."""
    image = Image.new("RGB", (64, 32), "red")
    image.paste("blue", (32, 0, 64, 32))
    return image.convert(mode)


def assert_shows(data, expected):
    pictures.check(data)
    picture = pictures.decode(data)
    assert (picture.mode, picture.size) == ("RGB", expected.size)
    assert np.abs(np.array(picture, int) - np.array(expected)).mean() < 8


@pytest.mark.parametrize("format", pictures.FORMATS)
def test_each_format(format):
    assert_shows(saved(halves(), format), halves())


@pytest.mark.parametrize(("mode", "format"), [("CMYK", "JPEG"), ("P", "PNG")])
def test_other_colour_modes(mode, format):
    assert_shows(saved(halves(mode), format), halves())


def test_sixteen_bit_grey_is_scaled():
    grey = Image.fromarray(np.full((32, 64), 0x4040, np.uint16))
    assert_shows(saved(grey, "PNG"), Image.new("RGB", (64, 32), (64, 64, 64)))


def test_a_rotated_photo_is_turned_upright():
    exif = Image.Exif()
    exif[0x0112] = 6
    assert_shows(saved(halves().rotate(90, expand=True), "JPEG", exif=exif), halves())


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparency_is_white(mode):
    clear = Image.new("RGBA", (64, 32), (0, 0, 0, 0)).convert(mode)
    assert_shows(saved(clear, "PNG"), Image.new("RGB", (64, 32), "white"))


def test_an_animation_gives_its_first_frame():
    later = [Image.new("RGB", (64, 32), "green")]
    assert_shows(saved(halves(), "GIF", save_all=True, append_images=later), halves())


def test_a_truncated_jpeg_fails_the_check():
    with pytest.raises(pictures.BadPicture, match="damaged"):
        pictures.check(saved(halves().resize((640, 320)), "JPEG")[:-500])


def test_a_gif_is_refused_before_its_frame_is_allocated(monkeypatch):
    gif = bytearray(saved(halves("P"), "GIF", disposal=2))
    frame = gif.index(b",\0\0\0\0")
    gif[6:10] = gif[frame + 5 : frame + 9] = (60_000).to_bytes(2, "little") * 2
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", None)  # to be restored afterwards
    monkeypatch.setattr(Image.core, "fill", lambda *_: pytest.fail("allocated"))
    pictures.limit_pixels(64 * 32)
    with pytest.raises(pictures.BadPicture, match=r"3600000000 pixels.*limit of 2048"):
        pictures.check(bytes(gif))
