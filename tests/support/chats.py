"""One conversation in three spellings: a job's, transformers' and the OpenAI SDK's."""

import base64
import hashlib
import io
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from radixq_shared.image_files import shown_size
from radixq_shared.jobs import ChatPrompt, ImageRef, Message

PICTURES = Path(__file__).parent.parent / "pictures"


def picture(name):
    return (PICTURES / f"{name.removesuffix('.png')}.png").read_bytes()


def data_url(data):
    return "data:image/png;base64," + base64.b64encode(data).decode()


@dataclass
class Chat:
    """Turns alternate from the user's. Each is a list of texts and image files' bytes."""

    turns: list
    detail: str = "low"

    @property
    def files(self):
        return {_key(part): part for part in self._images()}

    @property
    def sizes(self):
        return {key: shown_size(data) for key, data in self.files.items()}

    @property
    def pictures(self):
        return [Image.open(io.BytesIO(part)).convert("RGB") for part in self._images()]

    def prompt(self):
        turns = self._spelled(lambda text: text, lambda data: ImageRef(_key(data), self.detail))
        return ChatPrompt([Message(turn["role"], turn["content"]) for turn in turns])

    def for_transformers(self, as_parts=True):
        if not as_parts:
            return [turn | {"content": turn["content"][0]} for turn in self._spelled(str, None)]
        return self._spelled(_text_part, lambda _: {"type": "image"})

    def for_openai(self):
        def image_part(data):
            return {
                "type": "image_url",
                "image_url": {"url": data_url(data), "detail": self.detail},
            }

        return self._spelled(_text_part, image_part)

    def _images(self):
        return [part for turn in self.turns for part in turn if isinstance(part, bytes)]

    def _spelled(self, text, image):
        return [
            {
                "role": "assistant" if index % 2 else "user",
                "content": [text(part) if isinstance(part, str) else image(part) for part in turn],
            }
            for index, turn in enumerate(self.turns)
        ]


def _key(data):
    return hashlib.sha256(data).hexdigest()


def _text_part(text):
    return {"type": "text", "text": text}
