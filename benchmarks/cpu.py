"""The CPU benchmark: `python -m benchmarks.cpu`. See docs/reference/performance.md.

radixq is measured through HTTP. transformers runs in this process and so pays for none: `generate`
for one stream, and the continuous batching that its server uses for the others.
"""

import argparse
import random
import statistics
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, ContinuousBatchingConfig, GenerationConfig

from benchmarks.http_load import stream_all
from benchmarks.jobs import Job, Trace, measure
from benchmarks.processes import Role

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SCENARIOS = ("single", "batch", "shared")


def scenario(name: str, seed: int) -> list[Job]:
    """Each seed has prompts of its own, so no run finds another's in a cache."""
    ids = random.Random(f"{name}{seed}")

    def tokens(count: int) -> list[int]:
        return [ids.randrange(100, 30000) for _ in range(count)]

    if name == "single":
        return [Job(tokens(32), 256)]
    prefix, own = (tokens(1000), 32) if name == "shared" else ([], 128)
    return [Job(prefix + tokens(own), 64) for _ in range(16)]


@dataclass(frozen=True)
class Served:
    url: str

    def run(self, jobs: Sequence[Job]) -> list[Trace]:
        return stream_all(self.url, MODEL, jobs)


class Transformers:
    def __init__(self, dtype: str) -> None:
        self._model: Any = AutoModelForCausalLM.from_pretrained(MODEL, dtype=dtype).eval()

    def run(self, jobs: Sequence[Job]) -> list[Trace]:
        prompts, length, start = [list(job.prompt) for job in jobs], jobs[0].max_tokens, time.time()
        options = GenerationConfig(max_new_tokens=length, do_sample=False, eos_token_id=-1)
        if len(jobs) == 1:
            output = self._model.generate(torch.tensor(prompts), options)
            counts = [output.shape[1] - len(prompts[0])]
        else:
            batching = ContinuousBatchingConfig(num_blocks=128, max_batch_tokens=512)
            outputs = self._model.generate_batch(prompts, options, batching)
            counts = [len(output.generated_tokens) for output in outputs.values()]
        seconds = time.time() - start
        return [Trace(job, 0, [seconds], count) for job, count in zip(jobs, counts, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dtype", default="bfloat16")
    parser.add_argument("--only", nargs="+", choices=SCENARIOS, default=SCENARIOS)
    parser.add_argument("--runs", type=int, default=3, help="Each figure is the median of these.")
    parser.add_argument("--no-baseline", action="store_true", help="Leave out transformers.")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        flags = ["--port", 0, "--data-dir", scratch, "--device", "cpu", "--dtype", options.dtype]
        with Role(["serve", MODEL, *flags], Path(scratch) / "serve.log") as role:
            targets: list[Served | Transformers] = [Served(role.url)]
            if not options.no_baseline:
                targets.append(Transformers(options.dtype))
            for target in targets:
                target.run([Job([100] * 8, 8)])
            print(f"{'seconds':8}{'radixq':>10}{'transformers':>14}{'ratio':>8}")
            for name in options.only:
                # In turns, so that a machine that slows down does so for both.
                rounds = [
                    [measure(target, scenario(name, seed))["seconds"] for target in targets]
                    for seed in range(options.runs)
                ]
                ours, *theirs = map(statistics.median, zip(*rounds, strict=True))
                versus = f"{theirs[0]:14.2f}{theirs[0] / ours:8.2f}" if theirs else ""
                print(f"{name:8}{ours:10.2f}{versus}", flush=True)


if __name__ == "__main__":
    main()
