"""A model's folder: finding or downloading it, and its JSON files."""

import json
from pathlib import Path
from typing import Any

import huggingface_hub

from radixq_shared.errors import CommandError, first_line

_SMALL_FILES = ["*.json", "*.jinja", "*.txt", "*.model"]
# Repositories often hold the same weights again, in subfolders or for other runtimes.
_OTHER_COPIES = ["*/*.safetensors", "*/*.bin", "consolidated*"]


def locate(name: str, *, weights: bool = False) -> Path:
    """A local folder as it is, or a Hugging Face repository's files, downloaded if needed."""
    if Path(name).expanduser().is_dir():
        return Path(name).expanduser()
    if name.startswith(("/", ".", "~")):
        raise CommandError(f"There is no folder {name}.")
    try:
        folder = _download(name, [*_SMALL_FILES, "*.safetensors"] if weights else _SMALL_FILES)
        if weights and not any(folder.glob("*.safetensors")):
            folder = _download(name, ["pytorch_model*.bin"])
        return folder
    except Exception as error:  # the hub's client lets its HTTP library's errors through
        raise CommandError(
            f"{name!r} is not a folder, and could not be fetched from Hugging Face. Check the "
            f"name, and HF_TOKEN if the model is gated. ({first_line(error)})"
        ) from error


def _download(name: str, patterns: list[str]) -> Path:
    return Path(
        huggingface_hub.snapshot_download(
            name, allow_patterns=patterns, ignore_patterns=_OTHER_COPIES
        )
    )


def read_json(path: Path) -> dict[str, Any]:
    """The file's JSON object, or {} if there is no such file."""
    try:
        return dict(json.loads(path.read_bytes()))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, TypeError) as error:
        raise CommandError(f"Cannot read {path}: {first_line(error)}") from error
