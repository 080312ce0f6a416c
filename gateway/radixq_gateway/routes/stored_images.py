"""A stored conversation's images, as the data URLs that could send them again."""

import base64
from collections.abc import Collection

from sqlalchemy import Connection

from radixq_shared import pictures
from radixq_shared.store import images


def image_urls(connection: Connection, keys: Collection[str]) -> dict[str, str]:
    """By SHA-256."""
    return {
        key: f"data:{pictures.media_type(data)};base64,{base64.b64encode(data).decode()}"
        for key, data in images.read(connection, keys).items()
    }
