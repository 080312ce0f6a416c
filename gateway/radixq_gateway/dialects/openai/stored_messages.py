"""The messages of a stored chat completion."""

from collections.abc import Mapping

from radixq_gateway.dialects.openai.chat import tool_call
from radixq_gateway.translation.draft import Json
from radixq_shared.jobs import ImageRef, Message


def stored_message(id: str, message: Message, image_urls: Mapping[str, str]) -> Json:
    """`image_urls` is by SHA-256."""

    def content_part(part: str | ImageRef) -> Json:
        if isinstance(part, str):
            return {"type": "text", "text": part}
        image = {"url": image_urls.get(part.sha256, ""), "detail": part.detail}
        return {"type": "image_url", "image_url": image}

    texts = [part for part in message.parts if isinstance(part, str)]
    is_plain = len(message.parts) == len(texts) <= 1
    return {
        "id": id,
        "role": message.role,
        "name": message.name,
        "content": "\n".join(texts) if texts else None,
        "content_parts": None if is_plain else [content_part(part) for part in message.parts],
        "tool_calls": [tool_call(call) for call in message.tool_calls] or None,
        "reasoning_content": message.reasoning or None,
        "tool_call_id": message.tool_call_id,
    }
