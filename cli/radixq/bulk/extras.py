"""Parquet's library is large, so it is an extra."""

from importlib.util import find_spec

from radixq_shared.errors import CommandError


def require_pyarrow() -> None:
    if not find_spec("pyarrow"):
        raise CommandError("Parquet needs radixq's `parquet` extra, or `pip install pyarrow`.")
