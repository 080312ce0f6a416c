"""Checkpoints whose projections are stored in fewer bits."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from radixq_shared.errors import CommandError
from radixq_worker.models.layers.linear import Quantisation
from radixq_worker.models.loading.hub import read_json
from radixq_worker.models.loading.unread_keys import refuse_unread
from radixq_worker.models.quantised.configs import CONFIGS, HOW_IT_WAS_MADE


def read_quantisation(folder: Path, raw_config: Mapping[str, Any]) -> Quantisation | None:
    """How the checkpoint is quantised, or a `CommandError` that names what is not supported."""
    options = stored_quantisation(folder, raw_config)
    if not options:
        return None
    method = str(options.get("quant_method") if isinstance(options, dict) else options).lower()
    if method not in CONFIGS:
        raise CommandError(
            f"The quant_method {method!r} is not supported. These are: {', '.join(CONFIGS)}."
        )
    try:
        scheme = msgspec.convert(options, CONFIGS[method]).scheme()
    except (msgspec.ValidationError, ValueError, re.error) as error:
        raise CommandError(f"In the model's {method} quantization_config, {error}.") from error
    read = {*CONFIGS[method].__struct_fields__, *filter(HOW_IT_WAS_MADE.fullmatch, options)}
    refuse_unread(f"the model's {method} quantization_config", options, read)
    return scheme


def stored_quantisation(folder: Path, raw_config: Mapping[str, Any]) -> Any:
    """The options as the checkpoint gives them, with the `quant_method` that some leave out."""
    options = (
        raw_config.get("quantization_config")
        or (raw_config.get("text_config") or {}).get("quantization_config")
        or _from_own_file(folder)
        or raw_config.get("compression_config")
    )
    if not isinstance(options, dict):
        return options
    if isinstance(options.get("quantization"), dict):  # as in ModelOpt's own file
        options = options["quantization"]
    return {"quant_method": "modelopt"} | options if "quant_algo" in options else options


def _from_own_file(folder: Path) -> dict[str, Any]:
    """Where each method's own tool put them, before transformers had a place for them."""
    if options := read_json(folder / "quantize_config.json"):
        return {"quant_method": "gptq"} | options
    if options := read_json(folder / "quant_config.json"):
        keys = {"w_bit": "bits", "q_group_size": "group_size"}
        return {"quant_method": "awq"} | {keys.get(key, key): options[key] for key in options}
    if options := read_json(folder / "hf_quant_config.json"):
        return {"quant_method": "modelopt"} | options
    return {}
