"""Reading the server's account of a batch: its counts, and the lines of its two files."""

import tempfile
from collections.abc import Generator
from pathlib import Path
from typing import Any

import msgspec

from radixq.api_client import ApiClient
from radixq.bulk.work import COMPLETED, FAILED, Result, Work

Batch = dict[str, Any]

_ENDINGS = (COMPLETED, FAILED, "cancelled", "expired")


def has_ended(batch: Batch) -> bool:
    return batch["status"] in _ENDINGS


def lines_ended(batch: Batch) -> int:
    return sum(batch["request_counts"].get(ending, 0) for ending in _ENDINGS)


def result_files(batch: Batch) -> list[str]:
    return [id for id in (batch["output_file_id"], batch["error_file_id"]) if id]


def read_results(
    work: Work, api: ApiClient, batch: Batch, folder: Path
) -> Generator[tuple[int, Result], None, None]:
    """Each result, after the number of its line in the batch's input."""
    for file_id in result_files(batch):
        with tempfile.TemporaryFile(dir=folder) as file:
            api.download(file_id, file)
            file.seek(0)
            for line in file:
                fields = msgspec.json.decode(line)
                body = fields["response"] and fields["response"]["body"]
                number = int(fields["id"].rpartition("-")[2])
                yield number, work.result(line, _reported(fields), body)


def _reported(fields: dict[str, Any]) -> Result:
    if error := fields["error"]:
        ending = error["code"].removeprefix("batch_")
        return Result(ending if ending in _ENDINGS else FAILED, error=error["message"])
    if fields["response"]["status_code"] != 200:
        return Result(FAILED, error=fields["response"]["body"]["error"]["message"])
    return Result(COMPLETED)
