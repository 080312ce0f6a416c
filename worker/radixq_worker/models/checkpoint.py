"""A model's folder: finding or downloading it, and what its config says."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import huggingface_hub
from transformers import AutoConfig

from radixq_shared.errors import CommandError, first_line
from radixq_worker.models.spec import FAMILIES, DecoderSpec

VISION_MODEL_TYPES = ("idefics3", "smolvlm")

_SMALL_FILES = ["*.json", "*.jinja", "*.txt", "*.model"]
# Repositories often hold the same weights again, in subfolders or for other runtimes.
_OTHER_COPIES = ["*/*", "consolidated*"]


def locate(name: str, *, weights: bool = False) -> Path:
    """A local folder as it is, or a Hugging Face repository's files, downloaded if need be."""
    if Path(name).expanduser().is_dir():
        return Path(name).expanduser()
    if name.startswith(("/", ".", "~")):
        raise CommandError(f"There is no folder {name}.")
    patterns = [*_SMALL_FILES, "*.safetensors"] if weights else _SMALL_FILES
    try:
        return Path(
            huggingface_hub.snapshot_download(
                name, allow_patterns=patterns, ignore_patterns=_OTHER_COPIES
            )
        )
    except Exception as error:  # the hub's client lets its HTTP library's errors through
        raise CommandError(
            f"{name!r} is not a folder, and could not be fetched from Hugging Face. Check the "
            f"name, and HF_TOKEN if the model is gated. ({first_line(error)})"
        ) from error


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    config: Any
    decoder: DecoderSpec

    @classmethod
    def read(cls, folder: Path, context_length: int | None = None) -> Self:
        """Read the config, or raise a `CommandError` that names what is not supported."""
        raw = read_json(folder / "config.json")
        if not raw:
            raise CommandError(f"{folder} has no config.json, so it is not a model's folder.")
        _require_supported(raw.get("model_type"), [*FAMILIES, *VISION_MODEL_TYPES])
        if raw.get("quantization_config"):
            method = raw["quantization_config"].get("quant_method")
            raise CommandError(f"Quantised checkpoints ({method}) are not supported.")
        try:
            config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
        except Exception as error:  # transformers' validators raise many types
            raise CommandError(f"{folder}/config.json is invalid: {first_line(error)}") from error
        text = config.get_text_config()
        _require_supported(text.model_type, list(FAMILIES))
        spec = FAMILIES[text.model_type](text)
        spec = replace(
            spec,
            tied_embeddings=config.tie_word_embeddings,
            context_length=context_length or spec.context_length,
        )
        return cls(folder, config, spec)

    @property
    def has_vision(self) -> bool:
        return self.config.model_type in VISION_MODEL_TYPES

    @property
    def eos_token_ids(self) -> list[int]:
        ids = read_json(self.folder / "generation_config.json").get("eos_token_id")
        if ids is None:
            ids = self.config.get_text_config().eos_token_id
        return [ids] if isinstance(ids, int) else list(ids or [])


def read_json(path: Path) -> dict[str, Any]:
    """The file's object, or an empty one if there is no such file."""
    try:
        return dict(json.loads(path.read_bytes()))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, TypeError) as error:
        raise CommandError(f"Cannot read {path}: {first_line(error)}") from error


def _require_supported(model_type: object, supported: list[str]) -> None:
    if model_type not in supported:
        raise CommandError(
            f"The architecture {model_type!r} is not supported. These are: {', '.join(supported)}."
        )
