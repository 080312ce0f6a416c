"""What the default costs where drafts cannot help: `python -m benchmarks.speculation.overhead`.

The engine runs alone, on dummy weights. Greedy decoding would make them repeat themselves, so the
workloads are sampled at a temperature of 1.
"""

import argparse
import gc
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import median

from benchmarks.dummy_models import CONFIGS, LONG_CONTEXT, TINY_CONFIGS, TOKENIZER, write_model
from benchmarks.engine_alone import EngineAlone
from benchmarks.jobs import check_tokens, scenario
from benchmarks.processes import in_own_process
from benchmarks.workloads import AT_ONCE, PHOTO_WORKLOADS, TEXT_WORKLOADS
from radixq_shared.settings import KVCacheDType, LoadFormat, WorkerSettings
from radixq_worker.models.loading.hub import locate

MAX_RUNS = 15


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("shape", choices=CONFIGS | TINY_CONFIGS)
    add("workloads", nargs="+", choices=(*TEXT_WORKLOADS, *PHOTO_WORKLOADS))
    add("--kv-cache-dtype", type=KVCacheDType, choices=KVCacheDType, default=KVCacheDType.AUTO)
    add("--enough", type=float, default=1, help="Stop repeating a workload after these seconds.")
    add("--tokenizer", default=TOKENIZER, help="A folder, or a Hugging Face name.")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        tokenizer = locate(options.tokenizer)
        folder = write_model(options.shape, tokenizer, Path(scratch) / "model", LONG_CONTEXT)
        off, auto = (in_own_process(_measure, folder, each, options) for each in ("off", "auto"))
    print(f"{options.shape:20}{'off, s':>10}{'auto, s':>10}{'cost':>8}")
    for workload, plain, default in zip(options.workloads, off, auto, strict=True):
        print(f"  {workload:18}{plain:10.3f}{default:10.3f}{default / plain - 1:8.1%}")


def _measure(folder: Path, speculate: str, options: argparse.Namespace) -> list[float]:
    """Each workload's median time."""
    settings = WorkerSettings(
        load_format=LoadFormat.DUMMY,
        speculate=speculate,
        context_length=LONG_CONTEXT,
        kv_cache_dtype=options.kv_cache_dtype,
        host_cache_gb=0,
    )
    engine = EngineAlone(folder, settings)
    gc.freeze()  # as the engine's own process does

    def run(workload: str, seed: int) -> float:
        jobs = [replace(job, temperature=1) for job in scenario(workload, seed)]
        traces = engine.run(jobs, AT_ONCE.get(workload))
        check_tokens(traces)
        return max(trace.times[-1] for trace in traces)

    def time(workload: str) -> float:
        runs: list[float] = []
        while len(runs) < MAX_RUNS and sum(runs) < options.enough:
            runs.append(run(workload, len(runs)))
        return median(runs)

    run("warm-up", 0)
    return [time(workload) for workload in options.workloads]


if __name__ == "__main__":
    main()
