"""Rotary position embeddings and their scalings."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from radixq_shared.errors import CommandError


@dataclass(frozen=True)
class Rope:
    kind: str
    parameters: Mapping[str, Any]

    @classmethod
    def from_parameters(cls, parameters: Mapping[str, Any]) -> Self:
        kind = parameters.get("rope_type", "default")
        if kind not in ("default", "linear", "llama3"):
            raise CommandError(f"RoPE scaling {kind!r} is not supported; linear and llama3 are.")
        if parameters.get("partial_rotary_factor", 1) not in (1, None):
            raise CommandError("A partial_rotary_factor is not supported.")
        return cls(kind, parameters)

    def context_length(self, max_positions: int) -> int:
        """Linear scaling stretches the trained length. A llama3 config gives the stretched one."""
        if self.kind != "linear":
            return max_positions
        trained = self.parameters.get("original_max_position_embeddings") or max_positions
        return int(trained * self.parameters["factor"])

    def table(self, head_dim: int, length: int, device: torch.device) -> Tensor:
        """`[length, head_dim]` in float32: each position's cosines, then its sines."""
        positions = torch.arange(length, dtype=torch.float32, device=device)
        angles = torch.outer(positions, self._frequencies(head_dim).to(device))
        return torch.cat([angles.cos(), angles.sin()], dim=-1)

    def _frequencies(self, head_dim: int) -> Tensor:
        p = self.parameters
        frequencies: Tensor = 1 / p["rope_theta"] ** (torch.arange(0, head_dim, 2) / head_dim)
        if self.kind == "default":
            return frequencies
        slowed: Tensor = frequencies / p["factor"]
        if self.kind == "linear":
            return slowed
        # Waves that turned often within the trained length stay, those that barely turned slow
        # down, and the band between is blended.
        turns = p["original_max_position_embeddings"] * frequencies / (2 * math.pi)
        low, high = p["low_freq_factor"], p["high_freq_factor"]
        return slowed.lerp(frequencies, ((turns - low) / (high - low)).nan_to_num().clamp(0, 1))
