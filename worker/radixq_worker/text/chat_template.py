"""A conversation as the text that the model was trained on."""

import json
from collections.abc import Callable
from itertools import groupby
from pathlib import Path
from typing import Any

import jinja2

from radixq_shared.errors import CommandError, RequestError, first_line
from radixq_shared.jobs import ImageRef, Message, ToolCall
from radixq_worker.models.checkpoint import read_json


def find_template(option: str | None, folder: Path, tokenizer: Any) -> str | None:
    """The operator's template, or else the processor's, or else the tokenizer's."""
    if option is None:
        own = read_json(folder / "chat_template.json").get("chat_template")
        return own or (tokenizer.get_chat_template() if tokenizer.chat_template else None)
    if "{{" in option:
        return option
    try:
        return Path(option).read_text(encoding="utf-8")
    except (OSError, ValueError) as error:
        raise CommandError(f"--chat-template is neither Jinja nor a file: {error}") from error


class ChatTemplate:
    def __init__(
        self, source: str, tokenizer: Any, quote: Callable[[str], str], image_marker: str | None
    ) -> None:
        self._source = source
        self._tokenizer = tokenizer
        self._quote = quote
        self._image_marker = image_marker or ""
        try:
            self._apply([{"role": "user", "content": "Hello"}])
        except jinja2.TemplateSyntaxError as error:
            raise CommandError(f"The chat template is invalid: {first_line(error)}") from error
        except (jinja2.TemplateError, TypeError):
            pass  # it may want a list of parts, or a system message
        self._takes_parts = self._places_images()

    def render(self, messages: list[Message]) -> str:
        """Everything that the user wrote is quoted, and each image is one marker."""
        try:
            return self._apply([self._message(message) for message in messages])
        except Exception as error:  # a template is a program, and can fail like any other
            raise RequestError(
                f"The model's chat template refuses these messages: {first_line(error)}",
                code="invalid_value",
                param="messages",
            ) from error

    def _apply(self, conversation: list[dict[str, Any]]) -> str:
        return str(
            self._tokenizer.apply_chat_template(
                conversation, chat_template=self._source, tokenize=False, add_generation_prompt=True
            )
        )

    def _places_images(self) -> bool:
        """Whether the template understands a list of parts. If not, we place the markers."""
        try:
            probe = self._apply([{"role": "user", "content": [{"type": "image"}]}])
        except (jinja2.TemplateError, TypeError):
            return False
        return bool(self._image_marker) and self._image_marker in probe

    def _message(self, message: Message) -> dict[str, Any]:
        entry: dict[str, Any] = {"role": message.role, "content": self._content(message.parts)}
        if message.name is not None:
            entry["name"] = self._quote(message.name)
        if message.tool_call_id is not None:
            entry["tool_call_id"] = self._quote(message.tool_call_id)
        if message.tool_calls:
            entry["tool_calls"] = [self._tool_call(call) for call in message.tool_calls]
        return entry

    def _content(self, parts: list[str | ImageRef]) -> str | list[dict[str, str]]:
        # Neighbouring texts are joined before they are quoted, or two could spell a control token.
        separator = "" if self._takes_parts else "\n"
        pieces: list[str | None] = []
        for is_text, group in groupby(parts or [""], key=lambda part: isinstance(part, str)):
            run = list(group)
            pieces += [self._quote(separator.join(map(str, run)))] if is_text else [None] * len(run)
        if not self._takes_parts:
            return "".join(self._image_marker if piece is None else piece for piece in pieces)
        return [{"type": "image"} if p is None else {"type": "text", "text": p} for p in pieces]

    def _tool_call(self, call: ToolCall) -> dict[str, Any]:
        arguments: object
        try:  # templates expect an object; the round trip undoes escapes that would evade quoting
            plain = json.dumps(json.loads(call.arguments), ensure_ascii=False)
            arguments = json.loads(self._quote(plain.encode(errors="replace").decode()))
        except (ValueError, RecursionError):
            arguments = self._quote(call.arguments)
        function = {"name": self._quote(call.name), "arguments": arguments}
        return {"id": self._quote(call.id), "type": "function", "function": function}
