"""Rotary position embeddings and their scalings."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from radixq_shared.errors import CommandError
from radixq_worker.kernels import ForwardBatch, Rotation
from radixq_worker.models.loading.unread_keys import refuse_unread

_SCALING_KEYS = ("factor", "original_max_position_embeddings")
# The keys that each scaling may have. YaRN's `finetuned` only matters to its dynamic variant.
SCALINGS = {
    "default": ("original_max_position_embeddings",),
    "linear": _SCALING_KEYS,
    "dynamic": _SCALING_KEYS,
    "proportional": ("factor",),
    "longrope": (*_SCALING_KEYS, "short_factor", "long_factor", "attention_factor"),
    "llama3": (*_SCALING_KEYS, "low_freq_factor", "high_freq_factor"),
    "yarn": (
        *(*_SCALING_KEYS, "beta_fast", "beta_slow", "truncate", "finetuned"),
        *("attention_factor", "attn_factor", "mscale", "mscale_all_dim"),
    ),
}
# A text-only model may have mRoPE's keys too. For text, mRoPE equals plain RoPE.
_COMMON_KEYS = (
    *("rope_type", "type", "rope_theta", "partial_rotary_factor"),
    *("mrope_section", "mrope_interleaved"),
)


@dataclass(frozen=True)
class Rope:
    kind: str
    parameters: Mapping[str, Any]
    max_positions: int
    interleaved: bool
    # With mRoPE, the position that each frequency uses: 0 for time, 1 for height, 2 for width.
    mrope_axes: tuple[int, ...] = ()

    @classmethod
    def from_parameters(
        cls, parameters: Mapping[str, Any], max_positions: int, interleaved: bool
    ) -> Self:
        kind = parameters.get("rope_type", "default")
        if kind not in SCALINGS:
            others = ", ".join(list(SCALINGS)[1:])
            raise CommandError(
                f"RoPE scaling {kind!r} is not supported. Supported scalings: {others}."
            )
        refuse_unread("config.json's RoPE parameters", parameters, _COMMON_KEYS + SCALINGS[kind])
        if kind == "longrope" and not {"short_factor", "long_factor"} <= parameters.keys():
            raise CommandError("LongRoPE needs a short_factor and a long_factor.")
        mscale, all_dim = parameters.get("mscale"), parameters.get("mscale_all_dim")
        # If only one of them is set, DeepSeek's code and transformers disagree.
        if not (mscale and all_dim) and (all_dim or mscale not in (1, None)):
            raise CommandError("YaRN's mscale and mscale_all_dim are only supported together.")
        return cls(kind, parameters, max_positions, interleaved)

    @property
    def is_bounded(self) -> bool:
        """Dynamic scaling changes nothing within the trained length, so we stop there. Beyond it,
        keys would depend on their sequence's length, and prefixes could not be shared."""
        return self.kind == "dynamic"

    @property
    def context_length(self) -> int:
        """Linear and YaRN multiply the trained length. A llama3 config states the result.
        LongRoPE goes further only on request, since that changes the answers to short prompts."""
        if self.kind == "longrope":
            return self._trained
        is_scaled = self.kind in ("linear", "yarn")
        return int(self._trained * self._factor) if is_scaled else self.max_positions

    def rotary_dim(self, head_dim: int) -> int:
        """How many of a head's elements are paired up. Proportional RoPE pairs them all, and
        gives the pairs that it leaves alone a frequency of zero."""
        return head_dim if self.kind == "proportional" else int(head_dim * self._rotated_share)

    def table(self, dim: int, length: int, device: torch.device) -> Tensor:
        """`[length, rotary_dim]` in float32: each position's cosines, then its sines."""
        positions = torch.arange(length, dtype=torch.float32, device=device)
        angles = torch.outer(positions, self._frequencies(dim, length).to(device))
        return torch.cat([angles.cos(), angles.sin()], dim=-1).mul_(self._attention_factor())

    @property
    def _rotated_share(self) -> float:
        return self.parameters.get("partial_rotary_factor") or 1

    @property
    def _trained(self) -> int:
        return self.parameters.get("original_max_position_embeddings") or self.max_positions

    @property
    def _factor(self) -> float:
        return self.parameters.get("factor") or self.max_positions / self._trained

    def _frequencies(self, dim: int, length: int) -> Tensor:
        p = self.parameters
        frequencies: Tensor = 1 / p["rope_theta"] ** (torch.arange(0, dim, 2) / dim)
        if self.kind in ("default", "dynamic"):
            return frequencies
        if self.kind == "longrope":
            # The context's length chooses, and not the sequence's, so cached keys stay valid.
            factors = p["long_factor" if length > self._trained else "short_factor"]
            return frequencies / torch.tensor(factors)
        scaled = frequencies / self._factor
        if self.kind == "linear":
            return scaled
        if self.kind == "proportional":
            return scaled * (torch.arange(dim // 2) < self._rotated_share * dim // 2)
        # High frequencies are kept, low ones are divided by the factor, and those between are
        # blended: by their turns within the trained length in llama3, and by their index in YaRN.
        if self.kind == "llama3":
            turns = self._trained * frequencies / (2 * math.pi)
            kept = (turns - p["low_freq_factor"]) / (p["high_freq_factor"] - p["low_freq_factor"])
        else:
            first, last = self._yarn_band(dim)
            kept = 1 - (torch.arange(dim // 2) - first) / (last - first or 1e-3)
        return scaled.lerp(frequencies, kept.nan_to_num().clamp(0, 1))

    def _yarn_band(self, dim: int) -> tuple[float, float]:
        p = self.parameters
        first, last = (
            dim / 2 * math.log(self._trained / (2 * math.pi * turns), p["rope_theta"])
            for turns in (p.get("beta_fast") or 32, p.get("beta_slow") or 1)
        )
        if p.get("truncate", True):
            first, last = math.floor(first), math.ceil(last)
        return max(first, 0), min(last, dim - 1)

    def _attention_factor(self) -> float:
        """These sharpen attention, because a longer context spreads it over more positions."""
        p = self.parameters
        if self.kind not in ("yarn", "longrope"):
            return 1
        if p.get("attention_factor") is not None:
            return float(p["attention_factor"])
        if self.kind == "longrope":
            return math.sqrt(1 + math.log(max(self._factor, 1), self._trained))
        growth = 0.1 * math.log(max(self._factor, 1))
        usual = (1 + growth * (p.get("mscale") or 1)) / (
            1 + growth * (p.get("mscale_all_dim") or 0)
        )
        # In YaRN's own code `attn_factor` multiplies the usual factor. transformers ignores it.
        return float(usual * (1 if p.get("attn_factor") is None else p["attn_factor"]))


class RotaryTable:
    def __init__(self, rope: Rope, dim: int, length: int, device: torch.device) -> None:
        self._interleaved = rope.interleaved
        self._table = rope.table(dim, length, device)
        self._column_axes = torch.tensor(rope.mrope_axes * 2, dtype=torch.int64, device=device)

    def __call__(self, batch: ForwardBatch) -> Rotation:
        if batch.mrope_positions is None:
            return Rotation(self._table.index_select(0, batch.positions), self._interleaved)
        positions = batch.mrope_positions.T.index_select(1, self._column_axes)
        return Rotation(self._table.gather(0, positions), self._interleaved)
