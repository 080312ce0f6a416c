"""A stored conversation's images, as the data URLs that could send them again."""

import base64
from collections.abc import Iterable

from sqlalchemy import Connection

from radixq_shared import pictures
from radixq_shared.jobs import ChatPrompt, Message
from radixq_shared.store import images


def image_urls(connection: Connection, messages: Iterable[Message]) -> dict[str, str]:
    """By SHA-256."""
    keys = {image.sha256 for image in ChatPrompt(list(messages)).images}
    return {
        key: f"data:{pictures.media_type(data)};base64,{base64.b64encode(data).decode()}"
        for key, data in images.read(connection, keys).items()
    }
