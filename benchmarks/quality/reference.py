"""transformers' logits, from one uncached pass over each passage."""

from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

from benchmarks.quality.passages import Passages
from benchmarks.quality.rounding import InputHook, Simulation


class Reference:
    def __init__(self, folder: Path, dtype: str, device: str) -> None:
        has_vision = hasattr(AutoConfig.from_pretrained(folder), "vision_config")
        auto = AutoModelForImageTextToText if has_vision else AutoModelForCausalLM
        model: torch.nn.Module = auto.from_pretrained(folder, dtype=dtype)
        self._model = model.to(device)
        self._device = device

    @torch.inference_mode()
    def logits(
        self, passages: Passages, hook: InputHook | None = None, fp8_cache: bool = False
    ) -> Iterator[Tensor]:
        for tokens in passages.tokens:
            ids = torch.tensor([passages.prefix + tokens], device=self._device)
            with Simulation(self._model, hook, fp8_cache):
                logits = self._model(input_ids=ids, use_cache=False).logits
            yield logits[0, len(passages.prefix) :]
