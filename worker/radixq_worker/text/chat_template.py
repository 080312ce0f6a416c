"""A conversation as the text that the model was trained on."""

import inspect
import json
from collections.abc import Callable
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar, cast

import jinja2

from radixq_shared.errors import CommandError, RequestError, first_line
from radixq_shared.jobs import ChatPrompt, ImageRef, Message, Tool, ToolCall
from radixq_worker.models.folders import read_json
from radixq_worker.models.vision.interface import Markup
from radixq_worker.text import tool_prompt
from radixq_worker.text.reply_format import HERMES, ReplyFormat, call_format_of, thinking_after

T = TypeVar("T")

NAMED_TEMPLATES = {path.stem: path for path in Path(__file__).parent.glob("templates/*.jinja")}


def find_template(option: str | None, folder: Path, tokenizer: Any) -> str | None:
    """The operator's template, or else the processor's, or else the tokenizer's."""
    if option is None:
        own = read_json(folder / "chat_template.json").get("chat_template")
        return own or _tokenizers_template(tokenizer)
    if "{{" in option:
        return option
    try:
        return NAMED_TEMPLATES.get(option, Path(option)).read_text(encoding="utf-8")
    except (OSError, ValueError) as error:
        kinds = ", nor ".join(["Jinja", "a file", *NAMED_TEMPLATES])
        raise CommandError(f"--chat-template is neither {kinds}: {error}") from error


def _tokenizers_template(tokenizer: Any) -> str | None:
    match tokenizer.chat_template:
        case {"default": str(plain), "tool_use": str(with_tools)}:  # as Hermes has them
            # Jinja drops one new line at the end of a template, and one after a tag.
            first, second = (source.removesuffix("\n") for source in (with_tools, plain))
            return f"{{% if tools %}}\n{first}{{% else %}}\n{second}{{% endif %}}"
    return tokenizer.get_chat_template() if tokenizer.chat_template else None


class ChatTemplate:
    def __init__(
        self, source: str, tokenizer: Any, quote: Callable[[str], str], markup: Markup | None
    ) -> None:
        self._source = source
        self._tokenizer = tokenizer
        self._quote = quote
        self._marker = markup.marker if markup else ""
        self._placed_image = markup.enclosed + markup.separator if markup else ""
        try:
            self._apply([{"role": "user", "content": "Hello"}])
        except jinja2.TemplateSyntaxError as error:
            raise CommandError(f"The chat template is invalid: {first_line(error)}") from error
        except (jinja2.TemplateError, TypeError):
            pass  # it may want a list of parts, or a system message
        self._takes_parts = self._places_images()
        self._own_calls = call_format_of(source) if self._places_tools() else None
        # What transformers would take for an option, or gives the template itself.
        self._reserved_names = {
            *inspect.signature(tokenizer.apply_chat_template).parameters,
            *tokenizer.special_tokens_map,
            *("self", "messages", "conversations", "raise_exception", "strftime_now"),
        }

    def render(self, prompt: ChatPrompt) -> str:
        """Everything that the user wrote is quoted, and each image is one marker."""
        variables = json.loads(prompt.template_variables)
        if reserved := sorted(self._reserved_names & variables.keys()):
            message = f"`chat_template_kwargs` may not set {reserved[0]!r}."
            raise RequestError(message, code="invalid_value", param="chat_template_kwargs")
        tools = prompt.tools.tools if prompt.tools else []
        try:
            if self._own_calls:
                messages = tool_prompt.as_native_turns(prompt.messages, self._own_calls)
                variables["tools"] = [tool_prompt.definition(tool) for tool in tools] or None
            else:
                messages = tool_prompt.as_plain_turns(prompt.messages, tools)
            return self._apply([*map(self._message, messages)], **self._quote_all(variables))
        except Exception as error:  # a template is a program, and can fail like any other
            raise RequestError(
                f"The model's chat template refuses these messages: {first_line(error)}",
                code="invalid_value",
                param="messages",
            ) from error

    def reply_format(self, prompt: ChatPrompt, rendered: str, is_constrained: bool) -> ReplyFormat:
        thinking = thinking_after(rendered, self._source)
        if prompt.tools is None:
            return ReplyFormat(thinking)
        calls = self._own_calls or HERMES
        # Inside a constrained answer, what looks like a call is only data.
        after_text = not calls.bare and not is_constrained
        return ReplyFormat(thinking, calls, frozenset(prompt.tools.allowed), after_text)

    def _apply(self, conversation: list[dict[str, Any]], **variables: Any) -> str:
        options = {"chat_template": self._source, "tokenize": False, "add_generation_prompt": True}
        return str(self._tokenizer.apply_chat_template(conversation, **options, **variables))

    def _places_tools(self) -> bool:
        tool = Tool("a_tool_to_look_for", "", '{"type": "object", "properties": {}}')
        try:
            question = self._message(Message("user", ["Hello"]))
            return tool.name in self._apply([question], tools=[tool_prompt.definition(tool)])
        except (jinja2.TemplateError, TypeError):
            return False

    def _places_images(self) -> bool:
        """Whether the template understands a list of parts. If not, we place the markers."""
        try:
            probe = self._apply([{"role": "user", "content": [{"type": "image"}]}])
        except (jinja2.TemplateError, TypeError):
            return False
        return bool(self._marker) and self._marker in probe

    def _message(self, message: Message) -> dict[str, Any]:
        entry: dict[str, Any] = {"role": message.role, "content": self._content(message.parts)}
        if message.name is not None:
            entry["name"] = self._quote(message.name)
        if message.tool_call_id is not None:
            entry["tool_call_id"] = self._quote(message.tool_call_id)
        if message.reasoning:
            entry["reasoning_content"] = self._quote(message.reasoning)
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
            return "".join(self._placed_image if piece is None else piece for piece in pieces)
        return [{"type": "image"} if p is None else {"type": "text", "text": p} for p in pieces]

    def _tool_call(self, call: ToolCall) -> dict[str, Any]:
        function = {"name": call.name, "arguments": tool_prompt.arguments_of(call)}
        return self._quote_all({"id": call.id, "type": "function", "function": function})

    def _quote_all(self, value: T) -> T:
        """Quote each string in some JSON data, keys too."""
        # An escape in JSON text may have been half a surrogate pair, which no tokenizer takes.
        plain = json.dumps(value, ensure_ascii=False).encode(errors="replace").decode()
        return cast(T, json.loads(self._quote(plain)))
