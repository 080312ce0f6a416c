"""The FP8 formats of compressed-tensors, which llm-compressor writes."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from msgspec import Struct

from radixq_worker.models.quantised.fp8 import Block, Fp8, InputScaling
from radixq_worker.models.quantised.scheme import MethodConfig, Scheme, matches, require


class _Weights(Struct):
    type: str = "int"
    num_bits: int = 8
    symmetric: bool = True
    strategy: str = "tensor"
    block_structure: Block | None = None


class _Activations(Struct):
    type: str = "int"
    num_bits: int = 8
    symmetric: bool = True
    strategy: str | None = None
    group_size: int | None = None
    dynamic: bool | str = False


class _Group(Struct):
    targets: list[str]
    weights: _Weights
    input_activations: _Activations | None = None


class CompressedTensorsConfig(MethodConfig):
    format: str
    config_groups: dict[str, _Group]
    ignore: list[str] | None = None
    kv_cache_scheme: Any = None
    sparsity_config: dict[str, Any] | None = None
    transform_config: dict[str, Any] | None = None

    def scheme(self) -> Scheme:
        require("format", self.format, "float-quantized", "naive-quantized")
        require("kv_cache_scheme", self.kv_cache_scheme, None)
        require("sparsity_config", (self.sparsity_config or {}).get("format"), None, "dense")
        if self.transform_config:
            raise ValueError("transform_config is not supported")
        if len(self.config_groups) != 1:
            raise ValueError("config_groups must have exactly one group")
        [group] = self.config_groups.values()
        weights, formats = group.weights, {"tensor": Fp8(), "channel": Fp8(block_rows=1)}
        if weights.block_structure:
            formats["block"] = Fp8(*weights.block_structure)
        require("type", weights.type, "float")
        require("num_bits", weights.num_bits, 8)
        require("symmetric", weights.symmetric, True)
        require("strategy", weights.strategy, *formats)
        targets, ignored = _patterns(group.targets), _patterns(self.ignore or ())
        format = formats[weights.strategy]
        return Scheme(
            replace(format, inputs=_scaling(group.input_activations, format)),
            lambda name: matches(name, targets) and not matches(name, ignored),
        )


def _scaling(asked: _Activations | None, weights: Fp8) -> InputScaling | None:
    """We round inputs in the weights' groups, so we leave alone any that ask for finer rounding."""
    if not asked or (asked.type, asked.num_bits, asked.symmetric) != ("float", 8, True):
        return None
    if not asked.dynamic:
        return InputScaling.STATIC if asked.strategy in (None, "tensor") else None
    return InputScaling.DYNAMIC if asked.group_size in (None, weights.group_size) else None


def _patterns(targets: Iterable[str]) -> list[re.Pattern[str]]:
    """compressed-tensors picks modules by their class, by a regex or by their whole name."""
    return [
        re.compile("" if t == "Linear" else t[3:] if t.startswith("re:") else f"{re.escape(t)}$")
        for t in targets
    ]
