"""Flags whose value is either on the command line or in a file."""

import json
import os
from pathlib import Path
from typing import Any

from radixq_shared.errors import CommandError


def text_flag(name: str, text: str | None, file: Path | None) -> str:
    if text is not None and file:
        raise CommandError(f"Give either --{name} or --{name}-file.")
    try:
        return file.read_text("utf-8-sig").strip() if file else os.fsencode(text or "").decode()
    except UnicodeError:
        raise CommandError(f"{file or f'--{name}'} is not UTF-8.") from None


def json_flag(name: str, value: str) -> dict[str, Any]:
    is_inline = value.lstrip().startswith("{")
    text = text_flag(name, value, None) if is_inline else text_flag(name, None, Path(value))
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise CommandError(f"--{name} is not valid JSON: {error}.") from None
    if not isinstance(parsed, dict):
        raise CommandError(f"--{name} must be a JSON object.")
    return parsed
