"""Refusing an adapter whose own tokenizer or chat template would give other prompts.

Trainers save a copy of the base's beside an adapter, but seldom byte for byte: they set padding,
mark the assistant's turns in the template, or use another release of transformers."""

import hashlib
import logging
import re
from functools import cached_property
from pathlib import Path
from typing import Any

from radixq_shared.errors import CommandError, first_line
from radixq_worker.inputs.chat.template import find_template, stored_template
from radixq_worker.models.loading.hub import TOKENIZER_FILES, read_json
from radixq_worker.models.loading.model_config import ModelConfig
from radixq_worker.text.tokenizer import end_token_ids, load_tokenizer

log = logging.getLogger(__name__)

_PADDING = re.compile(r"[<\[]\|?pad(_token)?\|?[>\]]", re.IGNORECASE)
_VOCABULARIES = ("tokenizer.json", "tokenizer.model", "vocab.json", "tekken.json")
_TEXT = "Hello, World! It's 12345.67 °C in Zürich,\n\n\tor  東京 🙂 def f(x): return x_1"
_SYSTEM, _USER, _ANSWER = (
    {"role": role, "content": f" The {role} writes.\n"} for role in ("system", "user", "assistant")
)
_FUNCTION = {"name": "f", "description": "It helps.", "parameters": {"type": "object"}}
_CALL = {"id": "call12345", "type": "function", "function": {"name": "f", "arguments": {"a": 1}}}
_RESULT = {"role": "tool", "tool_call_id": _CALL["id"], "content": "2"}
_CHATS: dict[str, dict[str, Any]] = {
    "a user's message": {"conversation": [_USER]},
    "a system message": {"conversation": [_SYSTEM, _USER]},
    "a second turn": {"conversation": [_USER, _ANSWER, _USER]},
    "a chat without thinking": {"conversation": [_USER], "enable_thinking": False},
    "a tool call": {
        "conversation": [_USER, _ANSWER | {"tool_calls": [_CALL]}, _RESULT],
        "tools": [{"type": "function", "function": _FUNCTION}],
    },
}


class AdapterTokenizerCheck:
    def __init__(self, config: ModelConfig, tokenizer: Path, chat_template: str | None) -> None:
        """It takes the arguments of the base's `PromptEncoder`."""
        self._config, self._folder, self._option = config, tokenizer, chat_template
        # A tokenizer takes up to seconds to load, and most adapters have the same files.
        self._refusals: dict[bytes, str | None] = {}

    def __call__(self, folder: Path) -> None:
        """Raises `CommandError`."""
        files = sorted(path for pattern in TOKENIZER_FILES for path in folder.glob(pattern))
        if not (files := [path for path in files if path.is_file()]):
            return
        key = b"".join(hashlib.sha256(f.name.encode() + f.read_bytes()).digest() for f in files)
        if key not in self._refusals:
            self._refusals[key] = self._refusal(folder)
        if refusal := self._refusals[key]:
            raise CommandError(
                f"{refusal} Start the workers with the adapter's, or delete those files from its "
                "folder if it does not depend on them."
            )

    @cached_property
    def _base(self) -> Any:
        return load_tokenizer(self._folder, self._config.control_tokens)

    def _refusal(self, folder: Path) -> str | None:
        if difference := self._other_tokens(folder) or self._other_end(folder):
            return f"Its tokenizer differs from the base's (--tokenizer): {difference}."
        if difference := self._other_template(folder):
            return f"Its chat template differs from the base's (--chat-template): {difference}."
        return None

    def _other_tokens(self, folder: Path) -> str | None:
        if not any((folder / name).exists() for name in _VOCABULARIES):
            return None
        try:
            loaded = load_tokenizer(folder, self._config.control_tokens)
        except CommandError as error:  # as with InternLM2's, which needs its repository's code
            reason = first_line(error.__cause__ or error)
            log.warning("Cannot compare the vocabulary in %s with the base's: %s", folder, reason)
            return None
        own, base = loaded.backend_tokenizer, self._base.backend_tokenizer
        ids = base.get_vocab()
        # The base's control tokens are appended to a vocabulary that lacks them.
        unused = {loaded.pad_token, loaded.unk_token, *self._config.control_tokens}
        # One trainer may add padding that the next replaces.
        unused.update(filter(_PADDING.fullmatch, loaded.get_added_vocab()))
        other = [(i, t) for t, i in own.get_vocab().items() if ids.get(t) != i and t not in unused]
        if other:
            id, token = min(other)
            return f"it has the token {token!r} with the id {id}"
        if (
            len({tuple(each.encode(_TEXT, add_special_tokens=False).ids) for each in (own, base)})
            > 1
        ):
            return "it splits text into other tokens"
        return None

    def _other_end(self, folder: Path) -> str | None:
        """Nothing would stop its answers."""
        end = read_json(folder / "tokenizer_config.json").get("eos_token")
        end = end.get("content") if isinstance(end, dict) else end
        ends = self._base.convert_ids_to_tokens(end_token_ids(self._config, self._base))
        return f"its answers end with {end!r}" if end and end not in ends else None

    def _other_template(self, folder: Path) -> str | None:
        if not (own := stored_template(folder)):
            return None
        if not (served := find_template(self._option, self._folder, self._base)):
            # Chats are refused, and a raw prompt needs no template.
            log.warning("The base has no chat template. --chat-template can name %s's.", folder)
            return None
        # A copy of one that the base's processor or the operator overrides is no change either.
        bases = [served, stored_template(self._folder), self._base.chat_template]
        written = self._prompts(own)
        if not written:
            return "it cannot write a user's message"
        if any(isinstance(each, str) and not self._differing(each, written) for each in bases):
            return None
        return f"it writes {self._differing(served, written)[0]} differently"

    def _prompts(self, template: str) -> dict[str, str]:
        """The adapter was not trained on a chat that its template refuses, or has no option for."""
        return {
            name: text
            for name, chat in _CHATS.items()
            if all(option in template for option in chat.keys() - {"conversation"})
            and (text := self._prompt(template, chat)) is not None
        }

    def _differing(self, template: str, written: dict[str, str]) -> list[str]:
        return [n for n, text in written.items() if self._prompt(template, _CHATS[n]) != text]

    def _prompt(self, template: str, chat: dict[str, Any]) -> str | None:
        options = {"chat_template": template, "tokenize": False, "add_generation_prompt": True}
        try:
            return str(self._base.apply_chat_template(**chat, **options))
        except Exception:  # a template may refuse a chat in any way
            return None
