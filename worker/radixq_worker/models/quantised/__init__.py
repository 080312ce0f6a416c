"""Checkpoints whose projections are stored in fewer bits."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from radixq_shared.errors import CommandError
from radixq_worker.models.linear import Quantisation


def read_quantisation(folder: Path, raw_config: Mapping[str, Any]) -> Quantisation | None:
    if options := raw_config.get("quantization_config"):
        method = options.get("quant_method")
        raise CommandError(f"Quantised checkpoints ({method}) are not supported.")
    return None
