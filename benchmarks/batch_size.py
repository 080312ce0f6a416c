"""Time and memory against a batch's size: `python -m benchmarks.batch_size --broker amqp://...`."""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.batch_client import Endpoint, batch_fleet
from benchmarks.dummy_models import write_model
from benchmarks.resident import peak_megabytes
from radixq_worker.models.loading.hub import locate

ENDPOINT: Endpoint = "/v1/chat/completions"
# With this, 50,000 lines come close to the 200 MB that a file may have.
INSTRUCTIONS = "Summarise the following international correspondence. " * 68


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--broker", required=True)
    parser.add_argument("--database", help="Default: SQLite in a temporary folder.")
    parser.add_argument("--tokenizer", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--sizes", nargs="+", type=int, default=[5_000, 50_000])
    options = parser.parse_args()

    print("   lines  file MB  upload s  validating s  total s  gateway MB  tasks MB")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = write_model("tiny", locate(options.tokenizer), folder / "model")
        database = options.database or f"sqlite:///{folder}/radixq.db"
        with batch_fleet(model, ["--device", "cpu"], options.broker, database, folder) as fleet:
            for size in options.sizes:
                start = time.perf_counter()
                file_id = fleet.upload(ENDPOINT, map(_body, range(size)))
                uploaded = time.perf_counter() - start
                batch = fleet.finish(fleet.start(ENDPOINT, file_id), poll_seconds=0.5)
                fleet.check_output(batch, size)
                total = time.perf_counter() - start
                megabytes = fleet.client.files.retrieve(file_id).bytes / 1e6
                validating = (batch.in_progress_at or 0) - batch.created_at
                print(
                    f"{size:8} {megabytes:8.0f} {uploaded:9.1f} {validating:13} {total:8.1f}"
                    f" {peak_megabytes(fleet.gateway):11.0f} {peak_megabytes(fleet.tasks):9.0f}",
                    flush=True,
                )


def _body(number: int) -> dict[str, Any]:
    messages = [
        {"role": "system", "content": INSTRUCTIONS},
        {"role": "user", "content": f"Letter {number}"},
    ]
    return {"messages": messages, "max_tokens": 2}


if __name__ == "__main__":
    main()
