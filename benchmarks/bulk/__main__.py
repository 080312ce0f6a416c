"""`python -m benchmarks.bulk csv 10000 1000000` runs the command once for each size."""

import argparse
import re
import subprocess
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path

from benchmarks.bulk import inputs
from benchmarks.bulk.instant_api import instant_api

KINDS = {
    "csv": (inputs.write_csv, "out.csv"),
    "jsonl": (inputs.write_jsonl, "out.jsonl"),
    "parquet": (inputs.write_parquet, "out.parquet"),
    "xlsx": (inputs.write_xlsx, "out.xlsx"),
    "photos": (inputs.write_photos, "out.csv"),
}
# The command reports its own peak, because `getrusage` would count this process's as well.
MEASURED = """
import pathlib, time, radixq.main
try:
    radixq.main.main()
finally:
    print(pathlib.Path("/proc/self/status").read_text(), "CPU:", time.process_time())
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("sizes", nargs="+", type=int)
    parser.add_argument("--url", help="A real gateway with one model. Default: a stand-in.")
    options = parser.parse_args()

    print("   input      rows  peak MB  CPU s  journal MB")
    with nullcontext(options.url) if options.url else instant_api() as url:
        for size in options.sizes:
            with tempfile.TemporaryDirectory() as folder:
                print(_measure(options.kind, size, url, Path(folder)), flush=True)


def _measure(kind: str, size: int, url: str, folder: Path) -> str:
    write_input, output = KINDS[kind]
    prompt = "Describe this picture." if kind == "photos" else "Is this review positive? {text}"
    command = [sys.executable, "-c", MEASURED, "batch", str(write_input(folder, size))]
    flags = ["--prompt", prompt, "--max-tokens", "1", "-o", str(folder / output), "--url", url]
    done = subprocess.run([*command, *flags], capture_output=True, text=True)
    if done.returncode or f"{size:,} of {size:,}" not in done.stderr:
        sys.exit(done.stderr)
    peak = int(re.findall(r"VmHWM:\s*(\d+)", done.stdout)[0]) * 1024 / 1e6
    seconds = float(done.stdout.rpartition("CPU:")[2])
    journal = (folder / f"{output}.batch").stat().st_size / 1e6
    return f"{kind:>8} {size:9} {peak:8.0f} {seconds:6.1f} {journal:11.0f}"


if __name__ == "__main__":
    main()
