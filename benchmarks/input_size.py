"""What large input costs, and whether it stalls other streams: `python -m benchmarks.input_size`.

Each kind of request is sent at its usual size and at ten times that, while another client streams.
"""

import argparse
import base64
import io
import json
import statistics
import tempfile
import threading
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

import httpx2
import numpy as np
from PIL import Image

from benchmarks.dummy_models import write_model
from benchmarks.processes import Role
from benchmarks.resident import peak_megabytes, reset_peak
from radixq_worker.models.loading.hub import locate

Body = dict[str, Any]
RUNS = 3


def _photo(pixels: int, seed: int) -> Body:
    height = int((pixels * 3 / 4) ** 0.5)
    coarse = np.random.default_rng(seed).integers(0, 256, (height // 16, height // 12, 3), np.uint8)
    file = io.BytesIO()
    Image.fromarray(coarse).resize((pixels // height, height)).save(file, "JPEG")
    url = f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
    return {"type": "image_url", "image_url": {"url": url, "detail": "low"}}


def _chat(*contents: object) -> Body:
    return {"messages": [{"role": "user", "content": content} for content in contents]}


def _schema(fields: int, seed: int) -> Body:
    properties = {f"field_{seed}_{i}": {"type": "string"} for i in range(fields)}
    schema = {"type": "object", "properties": properties, "required": [*properties]}
    return {"type": "json_schema", "json_schema": {"name": "s", "schema": schema}}


# The usual size, and from a size and a seed to a body. Text is the same in every run, so that the
# prefix cache leaves the model out of the figure. All else differs, or caches would hide the cost.
KINDS: dict[str, tuple[int, Callable[[int, int], Body]]] = {
    "characters": (50_000, lambda n, _: _chat("international " * (n // 14))),
    "messages": (500, lambda n, _: _chat(*["Hello"] * n)),
    "pixels": (6_000_000, lambda n, seed: _chat([_photo(n, seed)])),
    "images": (6, lambda n, seed: _chat([_photo(1_200_000, 100 * seed + i) for i in range(n)])),
    "choices": (12, lambda n, _: _chat("Hello") | {"n": n}),
    "stop strings": (3, lambda n, _: _chat("Hello") | {"stop": [f"end{i}" for i in range(n)]}),
    "schema fields": (50, lambda n, seed: _chat("Hello") | {"response_format": _schema(n, seed)}),
}


class _Bystander(threading.Thread):
    """Streams one answer after another, and notes when each piece comes."""

    def __init__(self, url: str) -> None:
        super().__init__(daemon=True)
        self.times: list[float] = []
        self.stopping = threading.Event()
        self._url = url

    def run(self) -> None:
        body = {"model": "m", "prompt": "a", "max_tokens": 4000, "ignore_eos": True, "stream": True}
        while not self.stopping.is_set():
            with httpx2.stream("POST", f"{self._url}/v1/completions", json=body, timeout=600) as r:
                for _ in r.iter_raw():
                    self.times.append(time.perf_counter())
                    if self.stopping.is_set():
                        return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokenizer", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = write_model("tiny-vision", locate(options.tokenizer), folder / "model")
        arguments = ["serve", model, "--served-model-name", "m", "--load-format", "dummy"]
        arguments += ["--device", "cpu", "--port", 0, "--data-dir", folder]
        arguments += ["--context-length", 50_000, "--kv-cache-tokens", 200_000]
        with Role(arguments, folder / "serve.log") as server:
            print(f"{'':24}{'time ms':>10}{'memory MB':>11}{'longest pause ms':>18}")
            for kind, (usual, make) in KINDS.items():
                for size in (usual, 10 * usual):
                    bodies = [make(size, size + run) for run in range(RUNS + 1)]
                    _, *runs = (_measure(server, body) for body in bodies)
                    ms, megabytes, pause = map(statistics.median, zip(*runs, strict=True))
                    print(f"{f'{size:,} {kind}':24}{ms:10.0f}{megabytes:11.0f}{pause:18.0f}")


def _measure(server: Role, body: Body) -> tuple[float, float, float]:
    data, url = json.dumps(body | {"model": "m", "max_tokens": 4}), server.url
    bystander = _Bystander(url)
    bystander.start()
    with httpx2.Client(timeout=600) as http:
        while len(bystander.times) < 20:
            time.sleep(0.01)
        reset_peak(server)
        before, first, start = peak_megabytes(server), len(bystander.times) - 1, time.perf_counter()
        http.post(f"{url}/v1/chat/completions", content=data).raise_for_status()
        seconds = time.perf_counter() - start
    bystander.stopping.set()
    bystander.join()
    pause = max(b - a for a, b in pairwise(bystander.times[first:]))
    return 1000 * seconds, peak_megabytes(server) - before, 1000 * pause


if __name__ == "__main__":
    main()
