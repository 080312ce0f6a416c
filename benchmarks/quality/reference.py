"""transformers' logits, from one uncached pass over each passage."""

from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

from benchmarks.quality.passages import Passages


class Reference:
    def __init__(self, folder: Path, dtype: str, device: str) -> None:
        has_vision = hasattr(AutoConfig.from_pretrained(folder), "vision_config")
        auto = AutoModelForImageTextToText if has_vision else AutoModelForCausalLM
        model: torch.nn.Module = auto.from_pretrained(folder, dtype=dtype)
        self._model = model.to(device)
        self._device = device

    @torch.inference_mode()
    def logits(self, passages: Passages) -> Iterator[Tensor]:
        for tokens in passages.tokens:
            ids = torch.tensor([passages.prefix + tokens], device=self._device)
            yield self._model(input_ids=ids, use_cache=False).logits[0, len(passages.prefix) :]
