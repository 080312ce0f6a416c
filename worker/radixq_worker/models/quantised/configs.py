"""What each method's `quantization_config` may say."""

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Annotated, Any

from msgspec import Meta, Struct

from radixq_worker.kernels.packed import PACK_GROUP
from radixq_worker.models.quantised.fp8 import Fp8
from radixq_worker.models.quantised.int4 import Awq, Gptq
from radixq_worker.models.quantised.linear import Scheme

Block = tuple[Annotated[int, Meta(gt=0)], Annotated[int, Meta(gt=0, multiple_of=PACK_GROUP)]]

# Keys that record how the weights were calibrated, or that choose another runtime's kernels.
HOW_IT_WAS_MADE = re.compile(
    r"quant_method|quantization_status|global_compression_ratio|meta|producer|provider|data_type"
    r"|sym|damp_.*|true_sequential|static_groups|act_group_aware|hyb_act|mse|activation_scheme"
    r"|dataset|tokenizer|.*seqlen|n_?samples|iters|amp|(enable|low)_.*|model_free|.*block_(names?|list).*"
    r"|module_name_preceding_first_block|cache_block_outputs|max_input_length"
    r"|.*exllama.*|use_cuda_fp16|do_fuse|fuse_max_seq_len|modules_to_fuse"
    r"|use_quant_input|nblocks|v2_alpha|offload_to_disk"
)


class AwqConfig(Struct):
    bits: int = 4
    group_size: int = 128
    zero_point: bool = True
    version: str | None = None
    format: str = "gemm"  # the newer name of `version`
    backend: str | None = None
    modules_to_not_convert: list[str] | None = None

    def scheme(self) -> Scheme:
        _require("bits", self.bits, 4)
        _require("zero_point", self.zero_point, True)
        _require("version", (self.version or self.format).lower(), "gemm")
        if self.backend == "llm-awq":
            raise ValueError("backend 'llm-awq' is not supported")
        skipped = self.modules_to_not_convert or []
        return Scheme(
            Awq(_group(self.group_size)), lambda name: not any(s in name for s in skipped)
        )


class GptqConfig(Struct):
    """`sym` needs no reading, because a symmetric checkpoint stores its zeros too."""

    bits: int
    group_size: int = 128
    desc_act: bool = False
    checkpoint_format: str | None = None
    format: str = "gptq"  # the newer name of `checkpoint_format`
    is_marlin_format: bool = False
    pack_dtype: str = "int32"
    lm_head: bool = False
    modules_in_block_to_quantize: list[list[str]] | None = None
    dynamic: dict[str, Any] | None = None  # patterns of names, each with options of its own

    def scheme(self) -> Scheme:
        layout = (self.checkpoint_format or self.format).lower()
        _require("bits", self.bits, 4)
        _require("checkpoint_format", layout, "gptq", "gptq_v2")
        _require("is_marlin_format", self.is_marlin_format, False)
        _require("pack_dtype", self.pack_dtype, "int32")
        _require("lm_head", self.lm_head, False)
        if overrides := [key for key in self.dynamic or () if not key.startswith("-:")]:
            raise ValueError(f"dynamic may only leave modules out, not set {overrides[0]!r}")
        skipped = [re.compile(key.removeprefix("-:")) for key in self.dynamic or ()]
        listed = tuple(name for step in self.modules_in_block_to_quantize or () for name in step)

        def covers(name: str) -> bool:
            return (not listed or name.endswith(listed)) and not _matches(name, skipped)

        group = _group(self.group_size)
        return Scheme(Gptq(group, self.desc_act and bool(group), int(layout == "gptq")), covers)


class Fp8Config(Struct):
    fmt: str = "e4m3"
    scale_fmt: str | None = None
    weight_block_size: Block | None = None
    kv_cache_scheme: Any = None
    ignored_layers: list[str] | None = None
    modules_to_not_convert: list[str] | None = None

    def scheme(self) -> Scheme:
        _require("fmt", self.fmt, "e4m3")
        _require("scale_fmt", self.scale_fmt, None, "float")
        _require("kv_cache_scheme", self.kv_cache_scheme, None)
        skipped = [*(self.ignored_layers or ()), *(self.modules_to_not_convert or ())]

        def covers(name: str) -> bool:
            """By whole words, or a router's `mlp.gate` would take `mlp.gate_proj` with it."""
            return not any(f".{key.strip('.')}." in f".{name}." for key in skipped)

        return Scheme(Fp8(*self.weight_block_size or ()), covers)


class _Weights(Struct):
    type: str = "int"
    num_bits: int = 8
    symmetric: bool = True
    strategy: str = "tensor"
    block_structure: Block | None = None


class _Group(Struct):
    targets: list[str]
    weights: _Weights


class CompressedTensorsConfig(Struct):
    format: str
    config_groups: dict[str, _Group]
    ignore: list[str] | None = None
    kv_cache_scheme: Any = None
    sparsity_config: dict[str, Any] | None = None
    transform_config: dict[str, Any] | None = None

    def scheme(self) -> Scheme:
        _require("format", self.format, "float-quantized", "naive-quantized")
        _require("kv_cache_scheme", self.kv_cache_scheme, None)
        _require("sparsity_config", (self.sparsity_config or {}).get("format"), None, "dense")
        if self.transform_config:
            raise ValueError("transform_config is not supported")
        if len(self.config_groups) != 1:
            raise ValueError("config_groups must have exactly one group")
        [group] = self.config_groups.values()
        weights, formats = group.weights, {"tensor": Fp8(), "channel": Fp8(block_rows=1)}
        if weights.block_structure:
            formats["block"] = Fp8(*weights.block_structure)
        _require("type", weights.type, "float")
        _require("num_bits", weights.num_bits, 8)
        _require("symmetric", weights.symmetric, True)
        _require("strategy", weights.strategy, *formats)
        targets, ignored = _patterns(group.targets), _patterns(self.ignore or ())
        return Scheme(
            formats[weights.strategy],
            lambda name: _matches(name, targets) and not _matches(name, ignored),
        )


class ModelOptConfig(Struct):
    """NVIDIA's. hf_quant_config.json has one spelling of each option, and config.json another."""

    quant_algo: str | None = None
    exclude_modules: list[str] | None = None
    ignore: list[str] | None = None
    # The cache keeps the model's type here, as activations do, so its FP8 scales are not needed.
    kv_cache_quant_algo: str | None = None
    kv_cache_scheme: str | dict[str, Any] | None = None
    # FP8 has one scale for each tensor, whatever these say.
    config_groups: Any = None
    group_size: int | None = None

    def scheme(self) -> Scheme:
        _require("quant_algo", self.quant_algo and self.quant_algo.upper(), "FP8")
        _require("kv_cache_quant_algo", self.kv_cache_quant_algo, None, "FP8")
        fp8_cache = {"dynamic": False, "num_bits": 8, "type": "float"}
        _require("kv_cache_scheme", self.kv_cache_scheme, None, "FP8", fp8_cache)
        # Each is a wildcard for whole parts of a name: `layers.1*` does not reach `layers.10`.
        skipped = [key.rstrip("*.") for key in self.ignore or self.exclude_modules or ()]
        return Scheme(
            Fp8(),
            lambda name: not any(fnmatchcase(f".{name}.", f"*.{key}.*") for key in skipped),
            unused=(".k_scale", ".v_scale", ".k_proj.output_scale", ".v_proj.output_scale"),
        )


_Config = AwqConfig | GptqConfig | Fp8Config | CompressedTensorsConfig | ModelOptConfig
CONFIGS: Mapping[str, type[_Config]] = {
    "awq": AwqConfig,
    "compressed-tensors": CompressedTensorsConfig,
    "fp8": Fp8Config,
    "gptq": GptqConfig,
    "modelopt": ModelOptConfig,
}


def _require(key: str, found: object, *supported: object) -> None:
    if found not in supported:
        raise ValueError(f"{key} {found!r} is not supported")


def _group(size: int) -> int | None:
    if size != -1 and (size <= 0 or size % PACK_GROUP):
        raise ValueError(f"group_size {size} is neither -1 nor a multiple of {PACK_GROUP}")
    return None if size == -1 else size


def _patterns(targets: Iterable[str]) -> list[re.Pattern[str]]:
    """compressed-tensors picks modules by their class, by a regex or by their whole name."""
    return [
        re.compile("" if t == "Linear" else t[3:] if t.startswith("re:") else f"{re.escape(t)}$")
        for t in targets
    ]


def _matches(name: str, patterns: Iterable[re.Pattern[str]]) -> bool:
    return any(pattern.match(name) for pattern in patterns)
