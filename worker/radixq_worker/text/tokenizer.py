"""Text to token ids, such that what a user typed can never become a control token."""

import re
import secrets
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tokenizers
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from radixq_shared.errors import CommandError, first_line
from radixq_worker.models.checkpoint import Checkpoint
from radixq_worker.models.folders import read_json

_TURN_MARK = re.compile("<[|\uff5c].+[|\uff5c]>")


def load_tokenizer(folder: Path, control_tokens: Iterable[str] = (), may_end: bool = False) -> Any:
    """transformers' tokenizer for a folder, with any of the control tokens that it lacks.

    With `may_end`, each text gets an end token if the tokenizer's config asks for one."""
    try:
        loaded = _from_files(folder, may_end)
        # With no files to read, transformers may make up an empty one.
        if len(loaded) <= len(loaded.added_tokens_decoder) + 1:
            raise ValueError("there is no vocabulary")
        loaded.backend_tokenizer.add_special_tokens([*control_tokens, *_turn_marks(loaded)])
    except Exception as error:  # each tokenizer class fails in its own way
        raise CommandError(
            f"Cannot load a tokenizer from {folder}; name one with --tokenizer. "
            f"({first_line(error)})"
        ) from error
    return loaded


def _from_files(folder: Path, may_end: bool) -> Any:
    config, options = read_json(folder / "tokenizer_config.json"), {}
    if may_end and config.get("add_eos_token"):
        # Beside a tokenizer.json, transformers 5 ignores the config's flags unless they are passed.
        options = {"add_eos_token": True, "add_bos_token": config.get("add_bos_token", True)}
    if str(config.get("tokenizer_class")).startswith("LlamaTokenizer"):
        # Some releases of that class rebuild a byte-level tokenizer as SentencePiece.
        decoder = read_json(folder / "tokenizer.json").get("decoder") or {}
        if decoder.get("type") == "ByteLevel":
            return PreTrainedTokenizerFast.from_pretrained(folder, **options)
    return AutoTokenizer.from_pretrained(folder, trust_remote_code=False, **options)


def _turn_marks(loaded: Any) -> list[tokenizers.AddedToken]:
    """What the chat template writes is a control token, though not every tokenizer says so."""
    return [
        token
        for token in loaded.backend_tokenizer.get_added_tokens_decoder().values()
        if not token.special
        and _TURN_MARK.fullmatch(token.content)
        and token.content in str(loaded.chat_template)
    ]


def end_token_ids(checkpoint: Checkpoint, tokenizer: Any) -> list[int]:
    """The tokens that end an answer, the tokenizer's own first."""
    ends = dict.fromkeys([tokenizer.eos_token_id, *checkpoint.eos_token_ids])
    return [id for id in ends if id in range(checkpoint.decoder.vocab_size)]


class Encoder:
    """A prompt is tokenised whole, since cutting it would change the tokens at each cut.

    So control tokens are told apart by spelling. `quote` hides those in a user's text from the
    chat template. `encode_chat` then renames the template's own to secret aliases, restores the
    user's, and tokenises with a copy of the tokenizer in which only the aliases are special.
    """

    def __init__(self, backend: tokenizers.Tokenizer) -> None:
        backend.no_truncation()
        backend.no_padding()
        self._raw = backend
        self._chat = tokenizers.Tokenizer.from_str(backend.to_str())
        self._chat.encode_special_tokens = True

        secret = secrets.randbits(96)
        control = {id: t for id, t in backend.get_added_tokens_decoder().items() if t.special}
        self._quoted = {token.content: f"[{secret}:{id}]" for id, token in control.items()}
        aliases = {token.content: f"[{secret}={id}]" for id, token in control.items()}
        self._chat.add_tokens(
            [
                tokenizers.AddedToken(
                    aliases[token.content],
                    lstrip=token.lstrip,
                    rstrip=token.rstrip,
                    normalized=token.normalized,
                )
                for token in control.values()
            ]
        )
        self._real_ids = {self._chat.token_to_id(aliases[t.content]): i for i, t in control.items()}
        self._respelled = aliases | {quoted: text for text, quoted in self._quoted.items()}
        self._control_pattern = _any_of(self._quoted)
        self._respell_pattern = _any_of(self._respelled)

    def encode(self, text: str, begins: bool = True) -> list[int]:
        """As the model's own tokenizer would, with any leading token if this begins a prompt."""
        return _encode(self._raw, text, add_special_tokens=begins)

    def quote(self, text: str) -> str:
        return self._control_pattern.sub(lambda match: self._quoted[match[0]], text)

    def encode_chat(self, rendered: str, begins: bool = False) -> list[int]:
        """Encode what a template made of quoted messages."""
        text = self._respell_pattern.sub(lambda match: self._respelled[match[0]], rendered)
        ids = _encode(self._chat, text, add_special_tokens=begins)
        return [self._real_ids.get(id, id) for id in ids]


def _encode(tokenizer: tokenizers.Tokenizer, text: str, add_special_tokens: bool) -> list[int]:
    # The batch call releases the interpreter's lock, so a long prompt stalls no other stream.
    [encoding] = tokenizer.encode_batch_fast([text], add_special_tokens=add_special_tokens)
    return list(encoding.ids)


def _any_of(strings: Iterable[str]) -> re.Pattern[str]:
    longest_first = sorted(strings, key=len, reverse=True)
    return re.compile("|".join(map(re.escape, longest_first)) or "(?!)")
