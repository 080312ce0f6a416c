import io

import numpy as np
import pytest
from PIL import Image, ImageCms, PngImagePlugin

from radixq_shared import image_files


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
    image_files.check(data)
    picture = image_files.decode(data)
    assert (picture.mode, picture.size) == ("RGB", expected.size)
    assert np.abs(np.array(picture, int) - np.array(expected)).mean() < 8


@pytest.mark.parametrize("format", image_files.FORMATS)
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


def test_an_animation_that_was_stored_gives_its_first_frame():
    later = [Image.new("RGB", (64, 32), "green")]
    assert_shows(saved(halves(), "GIF", save_all=True, append_images=later), halves())


def test_a_truncated_jpeg_fails_the_check():
    with pytest.raises(image_files.BadImage, match="damaged"):
        image_files.check(saved(halves().resize((640, 320)), "JPEG")[:-500])


def test_a_gif_is_refused_before_its_frame_is_allocated(monkeypatch):
    gif = bytearray(saved(halves("P"), "GIF", disposal=2))
    frame = gif.index(b",\0\0\0\0")
    gif[6:10] = gif[frame + 5 : frame + 9] = (60_000).to_bytes(2, "little") * 2
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", None)  # to be restored afterwards
    monkeypatch.setattr(Image.core, "fill", lambda *_: pytest.fail("allocated"))
    image_files.limit_pixels(64 * 32)
    with pytest.raises(image_files.BadImage, match=r"3600000000 pixels.*limit of 2048"):
        image_files.check(bytes(gif))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize(("orientation", "angle"), [(3, 180), (6, 90), (8, 270)])
def test_every_format_is_turned_once(format, orientation, angle):
    exif = Image.Exif()
    exif[0x0112] = orientation
    assert_shows(saved(halves().rotate(angle, expand=True), format, exif=exif.tobytes()), halves())


def test_what_phones_add_to_a_jpeg():
    depth_map = [Image.new("RGB", (8, 8))]
    assert_shows(saved(halves(), "MPO", save_all=True, append_images=depth_map), halves())
    assert_shows(saved(halves(), "JPEG", progressive=True) + b"\0\0\0\x18ftypmp42" * 99, halves())
    assert_shows(saved(halves(), "JPEG", exif=b"Exif\0\0nonsense"), halves())
    assert_shows(saved(halves(), "PNG", exif=b"Exif\0\0nonsense"), halves())
    assert_shows(saved(halves(), "JPEG", icc_profile=b"nonsense"), halves())


@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_a_colour_profile_is_applied(mode):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
    swapped = swapped.replace("sRGB".encode("utf-16-be"), "BGR.".encode("utf-16-be"))
    assert_shows(saved(halves(mode), "PNG", icc_profile=srgb), halves())
    assert_shows(saved(halves(mode), "PNG", icc_profile=swapped), halves().rotate(180))


@pytest.mark.parametrize(
    "values",
    [np.float32(0.25), np.float32(64), np.int32(64), np.int32(0x4040), np.array(0x4040, ">u2")],
    ids=repr,
)
def test_a_scanners_deep_grey(values):
    grey = Image.fromarray(np.full((32, 64), values, values.dtype))
    assert_shows(saved(grey, "TIFF"), Image.new("RGB", (64, 32), (64, 64, 64)))


def test_a_fax_is_stretched_to_its_proportions():
    page = Image.new("1", (64, 16), 1)
    page.paste(0, (0, 0, 32, 16))
    fax = saved(page, "TIFF", compression="group4", dpi=(200, 100))
    assert_shows(fax, page.resize((64, 32)).convert("RGB"))
    assert image_files.shown_size(fax) == (64, 32)


def test_dark_text_on_a_clear_background_stays_readable():
    text = Image.new("RGBA", (64, 32), (0, 0, 0, 0))
    text.paste((0, 0, 0, 255), (0, 0, 32, 32))
    text.paste((0, 0, 0, 128), (32, 0, 48, 32))
    shown = image_files.decode(saved(text, "WEBP", lossless=True))
    assert [shown.getpixel((x, 0))[0] for x in (0, 40, 60)] == [0, 127, 255]


@pytest.mark.parametrize(
    ("data", "kind"),
    [(b"%PDF-1.7", "PDF"), (b"<!DOCTYPE html><HTML>", "web page"), (b"<?xml?><svg>", "SVG")],
)
def test_a_document_is_called_what_it_is(data, kind):
    with pytest.raises(image_files.BadImage, match=kind):
        image_files.check(data)


def test_the_clear_shade_of_deep_grey():
    shades = np.repeat([[1000, 1001]], 32, axis=1).repeat(32, axis=0).astype(np.uint16)
    shown = image_files.decode(saved(Image.fromarray(shades), "PNG", transparency=1000))
    assert [shown.getpixel((x, 0))[0] for x in (0, 63)] == [255, 4]


def test_an_editors_long_history():
    notes = PngImagePlugin.PngInfo()
    notes.add_itxt("XML:com.adobe.xmp", "<li/>" * 1_000_000, zip=True)
    assert_shows(saved(halves(), "PNG", pnginfo=notes), halves())
