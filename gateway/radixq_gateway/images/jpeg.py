"""JPEGs that are too large to decode whole, or that end early.

A job stores an ordinary JPEG in place of either, so a worker of any release can take it.
"""

import io
from contextlib import suppress

from PIL import Image
from PIL.ExifTags import Base as Tag
from PIL.JpegImagePlugin import JpegImageFile

from radixq_gateway.images.jpeg_scans import END_OF_IMAGE, Scan, read_scans
from radixq_shared import image_files
from radixq_shared.image_files import BadImage

# Both are for each pixel of --max-image-pixels.
MAX_PIXELS = 4
MAX_COEFFICIENTS = 5  # of two bytes; a WebP at the limit takes more memory than that

MAX_MISSING_ROWS = 1 / 4
_FILLER = (127, 128)  # the grey that libjpeg gives to blocks for which it has no data
_MOSTLY_MISSING = "is damaged: much of the picture is missing, as if the file had been cut short"


def is_jpeg(data: bytes) -> bool:
    return data.startswith(b"\xff\xd8\xff")


def count_pixels(data: bytes) -> int:
    """From the header alone."""
    with image_files.explaining_errors(data):
        jpeg = _open(data)
    return jpeg.width * jpeg.height


def checked_jpeg(data: bytes, max_pixels: int) -> bytes:
    """The file to store, which is `data` itself if that decodes whole within the limit."""
    with image_files.explaining_errors(data):
        with suppress(OSError):
            return _within_limit(data, max_pixels)
        return _within_limit(_completed(data), max_pixels)


def _within_limit(data: bytes, max_pixels: int) -> bytes:
    jpeg = _open(data)
    if (pixels := jpeg.width * jpeg.height) <= max_pixels:
        _load(jpeg, scale=8)
        return data
    if pixels > MAX_PIXELS * max_pixels:
        raise BadImage(
            f"has too many pixels: {pixels}, and a JPEG may have {MAX_PIXELS} times "
            f"--max-image-pixels, which is {max_pixels}. Scale it down"
        )
    if _coefficients_kept(jpeg, data) > MAX_COEFFICIENTS * max_pixels:
        raise BadImage(
            f"has too many pixels for a progressive JPEG: {pixels}, and --max-image-pixels is "
            f"{max_pixels}. Scale it down, or save it as a baseline JPEG"
        )
    _load(jpeg, scale=2 if pixels <= 2 * max_pixels else 4)
    return _saved(jpeg)


def _open(data: bytes) -> JpegImageFile:
    """`Image.open` would apply the limit to the full size."""
    return JpegImageFile(io.BytesIO(data))


def _load(jpeg: JpegImageFile, scale: int) -> None:
    """The file is read to its end, but its sides are divided by `scale`."""
    jpeg.draft(None, (max(jpeg.width // scale, 1), max(jpeg.height // scale, 1)))
    jpeg.load()


def _saved(jpeg: JpegImageFile) -> bytes:
    """The orientation and the profile are left for the worker, as in any other file."""
    exif, file = Image.Exif(), io.BytesIO()
    with suppress(Exception):  # a viewer shows a photo whose EXIF is damaged
        if (orientation := jpeg.getexif().get(Tag.Orientation, 1)) in range(2, 9):
            exif[Tag.Orientation] = int(orientation)
    jpeg.save(file, "JPEG", quality=95, exif=exif, icc_profile=jpeg.info.get("icc_profile"))
    return file.getvalue()


def _coefficients_kept(jpeg: JpegImageFile, data: bytes) -> float:
    """For a file of several scans, libjpeg keeps them all in memory, whatever the scale."""
    if _has_one_scan(jpeg, next(read_scans(data), None)):
        return 0
    _, across, down, _ = zip(*jpeg.layer, strict=True)
    samples: int = sum(a * d for a, d in zip(across, down, strict=True))
    return jpeg.width * jpeg.height * samples / int(max(across) * max(down))


def _has_one_scan(jpeg: JpegImageFile, first: Scan | None) -> bool:
    is_sequential = not jpeg.info.get("progressive")
    return is_sequential and first is not None and len(first.components) == jpeg.layers


def _completed(data: bytes) -> bytes:
    """The file up to the end of its data, with the end marker that lets libjpeg finish."""
    jpeg, scans = _open(data), list(read_scans(data))
    if scans and _has_one_scan(jpeg, scans[0]):
        del scans[1:]
    elif not _has_most_detail(jpeg, scans):
        raise BadImage(_MOSTLY_MISSING)
    data = data[: scans[-1].end] + END_OF_IMAGE
    if _missing_rows(_open(data)) > MAX_MISSING_ROWS:
        raise BadImage(_MOSTLY_MISSING)
    return data


def _has_most_detail(jpeg: JpegImageFile, scans: list[Scan]) -> bool:
    """Whether scans have begun for every colour, and for all but the last bit of the brightness."""
    brightness, *_ = components = [layer[0] for layer in jpeg.layer]
    if not {id for scan in scans for id in scan.components}.issuperset(components):
        return False
    fine = (s.coefficients for s in scans if brightness in s.components and s.lowest_bit <= 1)
    return not jpeg.info.get("progressive") or set().union(*fine).issuperset(range(1, 64))


def _missing_rows(jpeg: JpegImageFile) -> float:
    """As a fraction of the height."""
    _load(jpeg, scale=8)
    painted = jpeg.point(lambda value: value not in _FILLER).getbbox()
    return 1 - (painted[3] if painted else 0) / jpeg.height
