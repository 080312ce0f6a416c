"""What reading PDFs costs the gateway's child: `python -m benchmarks.pdfs FILE...`.

It reports CPU time, which a busy machine changes little. Each figure is the median of the runs.
"""

import argparse
import asyncio
import statistics
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.resident import peak_megabytes_of
from radixq_gateway.pdfs.process import PdfProcess
from radixq_gateway.pdfs.reader import PAGE_PIXELS
from radixq_shared.settings import RequestLimits


class Cost(NamedTuple):
    pages: float
    start_ms: float  # until the file is open
    page_ms: float
    page_kilobytes: float
    peak_megabytes: float


async def measure(data: bytes, pixels: int | None) -> Cost:
    async with PdfProcess.start(RequestLimits()) as process:
        count = await process.open(data, pixels)
        [child] = psutil.Process().children()
        start = sum(child.cpu_times()[:2])
        pages = [await process.read_page(number) for number in range(1, count + 1)]
        reading = sum(child.cpu_times()[:2]) - start
        size = sum(len(page.text.encode()) + len(page.image or b"") for page in pages)
        peak = peak_megabytes_of(child.pid)
    return Cost(count, 1000 * start, 1000 * reading / count, size / count / 1000, peak)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    print("file", "model", *Cost._fields, sep=" | ")
    for file in options.files:
        for model, pixels in (("text", None), ("vision", PAGE_PIXELS)):
            runs = [asyncio.run(measure(file.read_bytes(), pixels)) for _ in range(options.runs)]
            medians = (f"{statistics.median(each):.0f}" for each in zip(*runs, strict=True))
            print(file.name, model, *medians, sep=" | ")


if __name__ == "__main__":
    main()
