"""A stored conversation's images, as the data URLs that could send them again."""

import base64
from collections.abc import Collection

from sqlalchemy import Connection

from radixq_shared import image_files
from radixq_shared.store.jobs import images


def image_urls(connection: Connection, keys: Collection[str]) -> dict[str, str]:
    """By SHA-256."""
    return {
        key: f"data:{image_files.media_type(data)};base64,{base64.b64encode(data).decode()}"
        for key, data in images.read(connection, keys).items()
    }
