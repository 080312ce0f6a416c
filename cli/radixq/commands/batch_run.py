"""Uploading a batch, watching it, and saving its results."""

import hashlib
import heapq
import json
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from radixq.api_client import ApiClient, Conflict, NotFound
from radixq_gateway.dialects.registry import DIALECTS
from radixq_shared.errors import CommandError
from radixq_shared.terminal import printable

Batch = dict[str, Any]

POLL_SECONDS = 0.5
ERRORS_SHOWN = 5
UNSUCCESSFUL = ("failed", "cancelled", "expired")
DEFAULT_ENDPOINT = "/v1/chat/completions"


def run_batch(file: Path, output: Path, url: str, api_key: str | None) -> None:
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    # This file exists while a batch for this output is under way.
    state_file = output.with_name(f"{output.name}.batch")
    try:
        if output.is_dir() or (output.exists() and output.samefile(file)):
            raise CommandError("--output must be a file, and another than the input.")
        with file.open("rb") as stream:
            digest = hashlib.file_digest(stream, "sha256").hexdigest()
        with closing(ApiClient(url, api_key)) as api:
            batch = _interrupted_batch(api, file, state_file, digest)
            if not batch and state_file.exists():
                console.print("An earlier run left no results for this input, so it starts again.")
            console.print(f"Picking up {batch['id']}." if batch else f"Uploading {file}.")
            batch = _watch(api, batch or _start(api, file, state_file, digest), console)
            if batch["status"] != "failed":
                _save(api, batch, output, console)
        state_file.unlink()
    except OSError as error:
        raise CommandError(f"{error.filename}: {error.strerror}.") from error
    except KeyboardInterrupt:
        raise CommandError("Interrupted. Run the same command to pick the batch up.") from None
    _report(batch, output, console)


def _interrupted_batch(api: ApiClient, file: Path, state_file: Path, digest: str) -> Batch | None:
    """The batch that an interrupted run of the same input started, if its results are there."""
    with suppress(FileNotFoundError, ValueError, LookupError, NotFound, Conflict):
        state = json.loads(state_file.read_text())
        if state["sha256"] != digest:
            return None
        if "batch_id" in state:
            batch: Batch = api.call("GET", f"/batches/{state['batch_id']}")
        else:
            batch = _create(api, file, state_file, digest, state["file_id"])
        for file_id in _result_files(batch):
            api.call("GET", f"/files/{file_id}")
        return batch
    return None


def _result_files(batch: Batch) -> list[str]:
    return [id for id in (batch["output_file_id"], batch["error_file_id"]) if id]


def _start(api: ApiClient, file: Path, state_file: Path, digest: str) -> Batch:
    state_file.touch()  # fail before the upload if the output cannot be written
    try:
        with file.open("rb") as stream:
            form = {"files": {"file": (file.name, stream)}, "data": {"purpose": "batch"}}
            file_id = api.call("POST", "/files", **form)["id"]
    except CommandError:
        state_file.unlink()
        raise
    _write_state(state_file, sha256=digest, file_id=file_id)
    return _create(api, file, state_file, digest, file_id)


def _create(api: ApiClient, file: Path, state_file: Path, digest: str, file_id: str) -> Batch:
    """An upload has one batch, however often an interrupted run asks for it."""
    wanted = {"input_file_id": file_id, "endpoint": _endpoint(file), "completion_window": "24h"}
    headers = {"Idempotency-Key": f"radixq-batch-{file_id}"}
    batch: Batch = api.call("POST", "/batches", json=wanted, headers=headers)
    _write_state(state_file, sha256=digest, batch_id=batch["id"])
    return batch


def _write_state(state_file: Path, **fields: str) -> None:
    """Atomically, so that an interruption leaves the old state or the new."""
    draft = state_file.with_name(f"{state_file.name}.new")
    draft.write_text(json.dumps(fields))
    draft.replace(state_file)


def _endpoint(file: Path) -> str:
    """The first line's `url`. If it is invalid, the gateway reports that with the line's number."""
    with file.open(encoding="utf-8-sig", errors="replace") as lines:
        first = next((line for line in lines if line.strip()), "")
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        url = json.loads(first)["url"]
        return (DIALECTS.endpoints.get(url) or DIALECTS.endpoints[f"/v1{url}"]).path
    return DEFAULT_ENDPOINT


def _watch(api: ApiClient, batch: Batch, console: Console) -> Batch:
    columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    with Progress(*columns, console=console) as progress:
        bar = progress.add_task("", total=None, completed=_lines_ended(batch))
        while True:
            total, status = batch["request_counts"]["total"] or None, batch["status"]
            progress.update(bar, description=status, total=total, completed=_lines_ended(batch))
            if status in ("completed", "failed", "cancelled", "expired"):
                return batch
            time.sleep(POLL_SECONDS)
            batch = api.get_patiently(f"/batches/{batch['id']}")


def _lines_ended(batch: Batch) -> int:
    return sum(batch["request_counts"].get(ending, 0) for ending in ("completed", *UNSUCCESSFUL))


def _save(api: ApiClient, batch: Batch, output: Path, console: Console) -> None:
    """Both files are in the input's order, and a line's id ends with its number there."""
    with ExitStack() as stack:
        parts = []
        for file_id in _result_files(batch):
            parts.append(stack.enter_context(tempfile.TemporaryFile()))
            api.download(file_id, parts[-1])
            parts[-1].seek(0)
        with output.open("wb") as target:
            target.writelines(heapq.merge(*parts, key=_line_number))
        if batch["error_file_id"]:
            parts[-1].seek(0)
            for line in islice(parts[-1], ERRORS_SHOWN):
                failed = json.loads(line)
                error = failed["error"] or failed["response"]["body"]["error"]
                console.print(printable(f"Line {_line_number(line)}: {error['message']}"))


def _line_number(line: bytes) -> int:
    return int(json.loads(line)["id"].rpartition("-")[2])


def _report(batch: Batch, output: Path, console: Console) -> None:
    if batch["status"] == "failed":
        for error in batch["errors"]["data"][:ERRORS_SHOWN]:
            console.print(printable(error["message"]))
        if batch["errors"]["data"][0]["code"] == "internal_error":
            raise CommandError(f"{batch['id']} has no output. Its jobs keep what was answered.")
        raise CommandError("The file was refused, and nothing was run.")
    counts = batch["request_counts"]
    others = ", ".join(
        f"{counts[ending]} {ending}" for ending in UNSUCCESSFUL if counts.get(ending)
    )
    summary = f"{counts['completed']} of {counts['total']} requests completed"
    summary += f"{f' ({others})' if others else ''}. Results are in {output}."
    if batch["status"] != "completed":
        raise CommandError(f"The batch is {batch['status']}. {summary}")
    if others:
        raise CommandError(summary)
    console.print(summary)
