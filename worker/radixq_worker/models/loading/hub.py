"""A model's folder: finding or downloading it, and its JSON files."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub.errors import LocalEntryNotFoundError, RevisionNotFoundError

from radixq_shared.errors import CommandError, first_line

SMALL_FILES = ["*.json", "*.jinja", "*.txt", "*.model"]
TOKENIZER_FILES = [
    *("tokenizer*", "vocab.json", "merges.txt", "tekken.json"),
    *("added_tokens.json", "special_tokens_map.json"),
    *("chat_template.*", "additional_chat_templates/*"),
]
# Repositories often hold the same weights again, in subfolders or for other runtimes.
_OTHER_COPIES = ["*/*.safetensors", "*/*.bin", "consolidated*"]
_KERNEL_CHOICE = re.compile("_?(attn|experts)_implementation(_internal)?")


def locate(name: str, revision: str | None = None, *, weights: bool = False) -> Path:
    """A local folder as it is, or a Hugging Face repository's files, downloaded if needed."""
    if is_local(name):
        if revision:
            raise CommandError(
                f"--revision is for a model on Hugging Face, but {name} is a folder."
            )
        return Path(name).expanduser()
    if name.startswith(("/", ".", "~")):
        raise CommandError(f"There is no folder {name}.")
    try:
        patterns = [*SMALL_FILES, "*.safetensors"] if weights else SMALL_FILES
        folder = _download(name, revision, patterns)
        if weights and not any(folder.glob("*.safetensors")):
            folder = _download(name, revision, ["pytorch_model*.bin"])
        return folder
    except RevisionNotFoundError as error:
        raise CommandError(f"{name} has no branch, tag or commit {revision!r}.") from error
    except Exception as error:  # the hub's client lets its HTTP library's errors through
        raise _not_fetched(name, error) from error


def locate_tokenizer(name: str | None, model: str, model_folder: Path) -> Path:
    """The model's revision applies to its own tokenizer, and to no other repository."""
    return locate(name) if name and name != model else model_folder


def locate_adapter(name: str) -> Path:
    """As `locate`. A repository's training checkpoints are left behind."""
    if Path(name).expanduser().is_file():
        raise CommandError(f"{name} is a file. Give the folder that has adapter_config.json.")
    if is_local(name) or name.startswith(("/", ".", "~")):
        return locate(name)
    try:
        folder = _download(name, None, ["adapter_config.json", "adapter_model.safetensors"])
        if not (folder / "adapter_model.safetensors").exists():
            folder = _download(name, None, ["adapter_model.bin"])
        with suppress(LocalEntryNotFoundError):  # offline, the cache may have only the adapter
            _download(name, None, TOKENIZER_FILES)
        return folder
    except Exception as error:  # the hub's client lets its HTTP library's errors through
        raise _not_fetched(name, error) from error


def _not_fetched(name: str, error: Exception) -> CommandError:
    return CommandError(
        f"{name!r} is not a folder, and could not be fetched from Hugging Face. Check the "
        f"name, and HF_TOKEN if the model is gated. ({first_line(error)})"
    )


def is_local(name: str) -> bool:
    return Path(name).expanduser().is_dir()


def _download(name: str, revision: str | None, patterns: list[str]) -> Path:
    return Path(
        huggingface_hub.snapshot_download(
            name, revision=revision, allow_patterns=patterns, ignore_patterns=_OTHER_COPIES
        )
    )


def read_config_json(folder: Path) -> dict[str, Any]:
    """Without any choice of kernels, which transformers would fetch from the hub and import."""

    def cleaned(options: dict[str, Any]) -> dict[str, Any]:
        return {
            key: cleaned(value) if isinstance(value, dict) else value
            for key, value in options.items()
            if not _KERNEL_CHOICE.fullmatch(key)
        }

    return cleaned(read_json(folder / "config.json"))


def read_json(path: Path) -> dict[str, Any]:
    """The file's JSON object, or {} if there is no such file."""
    try:
        return dict(json.loads(path.read_bytes()))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, TypeError) as error:
        raise CommandError(f"Cannot read {path}: {first_line(error)}") from error
