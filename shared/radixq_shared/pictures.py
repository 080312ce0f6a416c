"""From an image file's bytes to the picture that a viewer would show."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import pillow_heif
from PIL import Image, ImageOps, UnidentifiedImageError

from radixq_shared.errors import first_line

pillow_heif.register_heif_opener()
# `check` applies the operator's limit instead, and can say how large the image was.
Image.MAX_IMAGE_PIXELS = None

# Pillow reads many more, some of them by running other programs.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF")


class BadPicture(Exception):
    """The message completes the sentence "The image ..."."""


def check(data: bytes, max_pixels: int) -> None:
    """Raise `BadPicture` unless the file decodes whole, as cheaply as its format allows."""
    with _opened(data) as image:
        if image.width * image.height > max_pixels:
            raise BadPicture(
                f"has {image.width} x {image.height} pixels, and the limit is {max_pixels}"
            )
        image.draft(None, (1, 1))  # a JPEG is still read to its end, but at an eighth of the size
        image.load()


def decode(data: bytes) -> Image.Image:
    """The first frame in RGB: upright, and on white where it is transparent."""
    with _opened(data) as image:
        picture = ImageOps.exif_transpose(image)
        if picture.mode.startswith("I"):  # converting 16-bit grey would clip it, not scale it
            picture = picture.convert("I").point(lambda value: value / 257).convert("L")
        if picture.has_transparency_data:
            white = Image.new("RGBA", picture.size, "white")
            picture = Image.alpha_composite(white, picture.convert("RGBA"))
        return picture.convert("RGB")


@contextmanager
def _opened(data: bytes) -> Iterator[Image.Image]:
    try:
        with Image.open(io.BytesIO(data), formats=FORMATS) as image:
            yield image
    except BadPicture:
        raise
    except UnidentifiedImageError:
        raise BadPicture(f"is in none of the formats {', '.join(FORMATS)}") from None
    except Exception as error:  # each of Pillow's decoders fails in its own way
        raise BadPicture(f"is damaged: {first_line(error)}") from error
