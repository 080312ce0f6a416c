"""The FP8 format of NVIDIA's ModelOpt."""

from fnmatch import fnmatchcase
from typing import Any

from radixq_worker.models.quantised.fp8 import Fp8, InputScaling
from radixq_worker.models.quantised.scheme import MethodConfig, Scheme, require


class ModelOptConfig(MethodConfig):
    """hf_quant_config.json and config.json have different names for the same options."""

    quant_algo: str | None = None
    exclude_modules: list[str] | None = None
    ignore: list[str] | None = None
    # Only --kv-cache-dtype sets our cache's type, and no scales are used with it.
    kv_cache_quant_algo: str | None = None
    kv_cache_scheme: str | dict[str, Any] | None = None
    # FP8 has one scale for each tensor, whatever these say.
    config_groups: Any = None
    group_size: int | None = None

    def scheme(self) -> Scheme:
        require("quant_algo", self.quant_algo and self.quant_algo.upper(), "FP8")
        require("kv_cache_quant_algo", self.kv_cache_quant_algo, None, "FP8")
        fp8_cache = {"dynamic": False, "num_bits": 8, "type": "float"}
        require("kv_cache_scheme", self.kv_cache_scheme, None, "FP8", fp8_cache)
        # A pattern matches whole parts of a name: `layers.1*` does not match `layers.10`.
        skipped = [key.rstrip("*.") for key in self.ignore or self.exclude_modules or ()]
        return Scheme(
            Fp8(inputs=InputScaling.STATIC),
            lambda name: not any(fnmatchcase(f".{name}.", f"*.{key}.*") for key in skipped),
            unused=(".k_scale", ".v_scale", ".k_proj.output_scale", ".v_proj.output_scale"),
        )
