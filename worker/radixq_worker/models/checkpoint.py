"""What a model's config says."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from transformers import AutoConfig

from radixq_shared.errors import CommandError, first_line
from radixq_shared.jobs import Task
from radixq_worker.models import families
from radixq_worker.models.folders import read_json
from radixq_worker.models.quantised import read_quantisation
from radixq_worker.models.spec import DecoderSpec

VISION_MODEL_TYPES = ("idefics3", "smolvlm")


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    config: Any
    decoder: DecoderSpec

    @classmethod
    def read(
        cls, folder: Path, context_length: int | None = None, task: Task | None = None
    ) -> Self:
        """Read the config, or raise a `CommandError` that names what is not supported."""
        raw = read_json(folder / "config.json")
        if not raw:
            raise CommandError(f"{folder} has no config.json, so it is not a model's folder.")
        if raw.get("model_type") in VISION_MODEL_TYPES:
            try:
                config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
            except Exception as error:  # transformers' validators raise many types
                raise CommandError(
                    f"{folder}/config.json is invalid: {first_line(error)}"
                ) from error
            spec = families.describe(config.get_text_config())
            spec = replace(spec, names=replace(spec.names, prefix="model.text_model."))
        else:
            config = families.read_config(raw)
            spec = families.describe(config)
        spec = replace(
            spec.with_context(context_length),
            quantisation=read_quantisation(folder, raw),
            task=task or _task_of(folder, raw.get("architectures") or []),
            labels=config.num_labels,
            tied_embeddings=config.tie_word_embeddings,
        )
        return cls(folder, config, spec)

    @property
    def task(self) -> Task:
        return self.decoder.task

    @property
    def has_vision(self) -> bool:
        return self.config.model_type in VISION_MODEL_TYPES

    @property
    def eos_token_ids(self) -> list[int]:
        ids = read_json(self.folder / "generation_config.json").get("eos_token_id")
        if ids is None:
            ids = self.config.get_text_config().eos_token_id
        return [ids] if isinstance(ids, int) else list(ids or [])


def _task_of(folder: Path, architectures: list[str]) -> Task:
    if any(name.endswith("ForSequenceClassification") for name in architectures):
        return Task.CLASSIFY
    headless = any(name.endswith("Model") for name in architectures)
    return Task.EMBED if headless or (folder / "modules.json").exists() else Task.GENERATE
