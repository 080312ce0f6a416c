"""From an image file's bytes to the picture that a viewer would show."""

import io
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import cast

import pillow_heif
from PIL import (
    ExifTags,
    Image,
    ImageCms,
    ImageMath,
    ImageOps,
    PngImagePlugin,
    UnidentifiedImageError,
)

from radixq_shared.errors import first_line

pillow_heif.register_heif_opener()
Image.MAX_IMAGE_PIXELS = None  # a worker takes whatever the gateway's `limit_pixels` let through
PngImagePlugin.MAX_TEXT_CHUNK = 16 << 20  # an editor's history can be megabytes of XMP

# Pillow reads many more, some of them by running other programs.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF")
_PNG = b"\x89PNG\r\n\x1a\n"
_MISTAKES = {b"%pdf": "a PDF", b"<html": "a web page", b"<svg": "an SVG drawing"}


class BadImage(Exception):
    """The message completes the sentence "The image ..."."""


def limit_pixels(limit: int) -> None:
    """It must be Pillow's own limit, because some decoders allocate as soon as a file is opened."""
    Image.MAX_IMAGE_PIXELS = -(-limit // 2)  # it warns at this many, and refuses at twice as many
    warnings.simplefilter("ignore", Image.DecompressionBombWarning)


def reuse_memory(threads: int) -> None:
    """Keep a buffer of up to 16 MiB for each thread, or each image costs many page faults."""
    Image.core.set_blocks_max(threads)  # type: ignore[attr-defined]


def is_image(data: bytes) -> bool:
    """Whether the file starts as one of the formats does. It may yet be damaged."""
    Image.init()
    return any(
        accepts and accepts(data[:16]) for _, accepts in map(Image.OPEN.__getitem__, FORMATS)
    )


def shown_size(data: bytes) -> tuple[int, int]:
    """The size of the picture that `decode` gives. Nothing is decoded to find it."""
    with opened(_metadata_first(data) if data.startswith(_PNG) else data) as image:
        width, height = _shape_of(image)
        with suppress(Exception):  # as in `shown`
            # A PNG's own method would decode it, in case more metadata followed the pixels.
            exif = Image.Image.getexif(image) if image.format == "PNG" else image.getexif()
            is_turned = exif.get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
            if is_turned and image.format != "TIFF":  # Pillow gives a TIFF's size upright
                return height, width
        return width, height


def media_type(data: bytes) -> str:
    with opened(data) as image:
        return Image.MIME.get(image.format or "", "application/octet-stream")


def check(data: bytes) -> None:
    """Raise `BadImage` unless the file decodes whole, as cheaply as its format allows."""
    with opened(data) as image:
        image.draft(None, (1, 1))  # a smaller copy will do, if the file has one
        image.load()


def decode(data: bytes) -> Image.Image:
    """The file's main picture, as `shown` gives it."""
    with opened(data) as image:
        return shown(image)


def shown(image: Image.Image) -> Image.Image:
    """The current frame in sRGB: upright, in proportion, and on white where it is transparent."""
    image.load()
    profile = image.info.get("icc_profile")
    picture = _with_square_pixels(image)
    with suppress(Exception):  # a viewer shows a photo whose EXIF is damaged
        ImageOps.exif_transpose(picture, in_place=True)
    if picture.mode.startswith(("I", "F")):
        picture = _eight_bit(picture)
    if not picture.has_transparency_data:
        return _in_srgb(picture, profile)
    picture = picture if picture.mode == "RGBA" else picture.convert("RGBA")
    opaque = _in_srgb(picture.convert("RGB"), profile) if profile else picture
    on_white = Image.new("RGB", picture.size, "white")
    on_white.paste(opaque, mask=picture)
    return on_white


def _metadata_first(png: bytes) -> bytes:
    """A PNG's header and whatever may give its orientation, and then no pixels."""
    chunks, at = [_PNG], len(_PNG)
    while (kind := png[at + 4 : at + 8]) not in (b"", b"IEND"):
        end = at + 8 + int.from_bytes(png[at : at + 4])
        if kind in (b"IHDR", b"eXIf", b"tEXt", b"zTXt", b"iTXt") and end <= len(png):
            # After the pixels, Pillow ignores a wrong checksum.
            chunks += [png[at:end], zlib.crc32(png[at + 4 : end]).to_bytes(4)]
        at = end + 4
    return b"".join([*chunks, bytes(4), b"IDAT"])


def _shape_of(image: Image.Image) -> tuple[int, int]:
    """A fax has half as many rows to the inch as columns, and a viewer stretches it."""
    across, down = map(float, image.info.get("dpi", (1, 1)) if image.format == "TIFF" else (1, 1))
    is_fax = down > 0 and 1.5 < across / down < 2.5
    return image.width, round(image.height * across / down) if is_fax else image.height


def _with_square_pixels(image: Image.Image) -> Image.Image:
    return image if (shape := _shape_of(image)) == image.size else image.resize(shape)


def _eight_bit(grey: Image.Image) -> Image.Image:
    """Converting deeper grey would clip it, not scale it."""
    values = grey.convert("F")
    brightest = cast(float, values.getextrema()[1])
    # Only the 16-bit modes say where white is.
    usual = [65_535] if grey.mode.startswith("I;16") else [1, 255, 65_535]
    white = next((level for level in usual if brightest <= level), brightest)
    scaled = values.point(lambda value: value * (255 / white) + 0.5).convert("L")
    if (clear := scaled.info.pop("transparency", None)) is not None:
        alpha = ImageMath.lambda_eval(lambda given: (given["v"] != clear) * 255, v=values)
        scaled.putalpha(alpha.convert("L"))
    return scaled


def _in_srgb(picture: Image.Image, profile: bytes | None) -> Image.Image:
    if profile and picture.mode in ("RGB", "CMYK"):
        with suppress(ImageCms.PyCMSError, OSError):  # a viewer ignores a profile that is wrong
            source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
            if "sRGB" not in (source.profile.profile_description or ""):
                srgb = ImageCms.createProfile("sRGB")
                converted = ImageCms.profileToProfile(picture, source, srgb, outputMode="RGB")
                return cast(Image.Image, converted)
    return picture if picture.mode == "RGB" else picture.convert("RGB")


@contextmanager
def opened(data: bytes) -> Iterator[Image.Image]:
    with explaining_errors(data), Image.open(io.BytesIO(data), formats=FORMATS) as image:
        yield image


@contextmanager
def explaining_errors(data: bytes) -> Iterator[None]:
    """Whatever goes wrong while the file is read is raised as `BadImage`."""
    try:
        yield
    except BadImage:
        raise
    except Image.DecompressionBombError as error:
        raise BadImage(
            f"has too many pixels: {str(error).partition(',')[0]} (--max-image-pixels). "
            "Scale it down, or send it as a JPEG, which may be larger"
        ) from None
    except UnidentifiedImageError:
        start = data[:512].lstrip().lower()
        kind = next((f"{name}, and " for mark, name in _MISTAKES.items() if mark in start), "")
        raise BadImage(f"is {kind}in none of the formats {', '.join(FORMATS)}") from None
    except Exception as error:  # each of Pillow's decoders fails in its own way
        raise BadImage(f"is damaged: {first_line(error)}") from error
