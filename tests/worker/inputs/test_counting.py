"""An image's size alone gives the tokens that decoding it gives."""

import io

import pytest
from PIL import ExifTags, Image

from radixq_shared import image_files
from tests.support.chats import Chat
from tests.support.vision_models import FAMILIES
from tests.support.vision_rig import CHATS, FRAMES, TALL, WIDE, noise, png


@pytest.mark.parametrize("family", FAMILIES)
def test_sizes_give_the_same_tokens_as_files(vision):
    large = Chat([[png(noise(1300, 700)), "A"]], "auto")
    for chat in (*CHATS, FRAMES, large, Chat([[WIDE, "A", TALL]], "low")):
        sizes = {key: image_files.shown_size(data) for key, data in chat.files.items()}
        counted = vision.encoder.encode(chat.prompt(), sizes, "")
        assert counted.token_ids == vision.encode(chat).token_ids


@pytest.mark.parametrize("orientation", [1, 3, 6, 7])
@pytest.mark.parametrize("format", image_files.FORMATS)
def test_the_shown_size_is_that_of_the_decoded_picture(format, orientation):
    file, exif = io.BytesIO(), Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    noise(96, 64).save(file, format, exif=exif.tobytes())
    assert image_files.shown_size(file.getvalue()) == image_files.decode(file.getvalue()).size
