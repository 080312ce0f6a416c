"""Files that hold several pictures. A job stores only single ones, so pages are split here."""

import io
from contextlib import suppress

from PIL import Image
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import TiffImageFile

from radixq_shared import image_files
from radixq_shared.image_files import BadImage

MAX_FRAMES = 1024  # Pillow finds each one more slowly than the last
# In the other formats, further frames are depth maps, previews or a second eye's view, and the
# file says which picture to show.
_ANIMATION_FORMATS = ("GIF", "PNG", "WEBP", "AVIF")
_REDUCED_OR_MASK = 0b101  # the bits of NewSubfileType
_REDUCED = 2  # the value of SubfileType, which is older


def find_pages(data: bytes, max_pixels: int) -> list[int]:
    """The frames to extract, found from headers alone. It is empty if the file is one picture."""
    with image_files.opened(data) as image:
        if image.format in _ANIMATION_FORMATS and getattr(image, "is_animated", False):
            raise BadImage("is an animation. Send the frames that matter as separate images")
        frames = _tiff_pages(image, max_pixels) if isinstance(image, TiffImageFile) else []
    return [] if frames == [0] else frames


def extract_page(data: bytes, frame: int) -> bytes:
    """The frame as a file of its own: a PNG, or a JPEG if it was one, to keep a scan small."""
    with image_files.opened(data) as image:
        if frame:
            image.info.clear()  # Pillow would keep the first frame's resolution and profile
            image.seek(frame)
        is_grey = image.mode in ("1", "L")
        is_jpeg = "jpeg" in image.info["compression"]
        page = image_files.shown(image).convert("L" if is_grey else "RGB")
    page.info.clear()  # the profile and the orientation have been applied
    file = io.BytesIO()
    if is_jpeg:
        page.save(file, "JPEG", quality=95, subsampling="4:4:4")
    else:
        page.save(file, "PNG", compress_level=3)
    return file.getvalue()


def _tiff_pages(tiff: TiffImageFile, max_pixels: int) -> list[int]:
    frames: list[int] = []
    for frame in range(MAX_FRAMES + 1):
        try:
            # Pillow raises this for a mask, after reading its tags. A page that it cannot read
            # raises it again when it is extracted.
            with suppress(SyntaxError):
                tiff.seek(frame)
        except EOFError:
            return frames
        if _is_page(tiff):
            frames.append(frame)
            _limit_pixels(tiff, len(frames), max_pixels)
    raise BadImage(f"has more than {MAX_FRAMES} pages. Send fewer at a time (--max-images)")


def _is_page(tiff: TiffImageFile) -> bool:
    """Thumbnails, a pyramid's reduced levels and transparency masks are not pages."""
    tags = tiff.tag_v2
    is_extra = tags.get(Tag.NewSubfileType, 0) & _REDUCED_OR_MASK
    return not is_extra and tags.get(Tag.SubfileType) != _REDUCED


def _limit_pixels(page: Image.Image, number: int, limit: int) -> None:
    """Pillow would check a later page only when it is decoded, after those before it."""
    if (pixels := page.width * page.height) > limit:
        raise BadImage(
            f"has too many pixels: page {number} has {pixels}, and --max-image-pixels is {limit}"
        )
