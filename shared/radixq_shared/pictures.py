"""From an image file's bytes to the picture that a viewer would show."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import pillow_heif
from PIL import Image, ImageOps, UnidentifiedImageError

from radixq_shared.errors import first_line

pillow_heif.register_heif_opener()
Image.MAX_IMAGE_PIXELS = None  # a worker takes whatever the gateway's `limit_pixels` let through

# Pillow reads many more, some of them by running other programs.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF")


class BadPicture(Exception):
    """The message completes the sentence "The image ..."."""


def limit_pixels(limit: int) -> None:
    """It must be Pillow's own limit, because some decoders allocate as soon as a file is opened."""
    Image.MAX_IMAGE_PIXELS = -(-limit // 2)  # it warns at this many, and refuses at twice as many
    warnings.simplefilter("ignore", Image.DecompressionBombWarning)


def reuse_memory(threads: int) -> None:
    """Keep Pillow's buffers between images, or each image costs thousands of page faults."""
    Image.core.set_blocks_max(4 * threads)  # type: ignore[attr-defined]


def dimensions(data: bytes) -> tuple[int, int]:
    """The width and height as stored, from the header alone."""
    with _opened(data) as image:
        return image.size


def media_type(data: bytes) -> str:
    with _opened(data) as image:
        return Image.MIME.get(image.format or "", "application/octet-stream")


def check(data: bytes) -> None:
    """Raise `BadPicture` unless the file decodes whole, as cheaply as its format allows."""
    with _opened(data) as image:
        image.draft(None, (1, 1))  # a JPEG is still read to its end, but at an eighth of the size
        image.load()


def decode(data: bytes) -> Image.Image:
    """The first frame in RGB: upright, and on white where it is transparent."""
    with _opened(data) as image:
        picture = image
        picture.load()
        ImageOps.exif_transpose(picture, in_place=True)
        if picture.mode.startswith("I"):  # converting 16-bit grey would clip it, not scale it
            picture = picture.convert("I").point(lambda value: value / 257).convert("L")
        if picture.has_transparency_data:
            white = Image.new("RGBA", picture.size, "white")
            picture = Image.alpha_composite(white, picture.convert("RGBA"))
        return picture if picture.mode == "RGB" else picture.convert("RGB")


@contextmanager
def _opened(data: bytes) -> Iterator[Image.Image]:
    try:
        with Image.open(io.BytesIO(data), formats=FORMATS) as image:
            yield image
    except Image.DecompressionBombError as error:
        raise BadPicture(
            f"has too many pixels: {str(error).partition(',')[0]} (--max-image-pixels)"
        ) from None
    except UnidentifiedImageError:
        raise BadPicture(f"is in none of the formats {', '.join(FORMATS)}") from None
    except Exception as error:  # each of Pillow's decoders fails in its own way
        raise BadPicture(f"is damaged: {first_line(error)}") from error
