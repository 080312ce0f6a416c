"""Mean KL divergence from transformers in float32, and top-1 agreement with it, on ordinary text.

Fails if the engine's divergence is over 1.25 times that of transformers in the same 16-bit type.
"""

import argparse
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import torch
import transformers

from benchmarks.quality import scenarios
from benchmarks.quality.metrics import Metrics, compare
from benchmarks.quality.passages import TEXT, cut
from benchmarks.quality.reference import Reference
from benchmarks.quality.scenarios import SCENARIOS
from benchmarks.quantisers import LAYOUTS, quantise
from radixq_shared.errors import CommandError
from radixq_shared.settings import WorkerSettings
from radixq_worker.engine.startup.build import build_engine
from radixq_worker.models.loading.hub import locate
from radixq_worker.models.loading.model_config import ModelConfig

MAX_RATIO = 1.25


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.quality", description=__doc__)
    add = parser.add_argument
    add("model", metavar="MODEL", help="A folder, or a name on Hugging Face.")
    add("--dtype", choices=["bfloat16", "float16"], default="bfloat16")
    add("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    add("--text", type=Path, default=TEXT, help="A UTF-8 file.")
    add("--tokens", type=int, default=20_000, help="The least number scored in each scenario.")
    add("--passage-tokens", type=int, default=1024, help="Lowered if the context cannot hold two.")
    add("--scenarios", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    add("--reference", help="What transformers runs in float32. Default: the baseline.")
    quantised = parser.add_mutually_exclusive_group().add_argument
    quantised("--baseline", help="What transformers runs in 16 bits. Default: MODEL.")
    quantised(
        "--quantise",
        choices=LAYOUTS,
        help="Round MODEL, whose weights must be in one file, to this layout. The baseline is "
        "then the rounded weights, unpacked.",
    )
    options = parser.parse_args(arguments)
    if options.tokens < 1 or options.passage_tokens < 2:
        parser.error("--tokens must be at least 1, and --passage-tokens at least 2")
    if not options.text.is_file():
        parser.error(f"there is no file {options.text}")
    return options


def measure(model: Path, baseline: Path, reference: Path, options: argparse.Namespace) -> list[str]:
    """Print a row for each scenario, and return the names of those that fail."""
    dtype, device = options.dtype, options.device
    context = ModelConfig.read(model).decoder.context_length
    length = min(options.passage_tokens, (context - 1) // 2)
    alone, after_prefix = cut(options.text, model, options.tokens, length)
    chosen = {name: SCENARIOS[name] for name in options.scenarios}
    inputs = {s.cached: after_prefix if s.cached else alone for s in chosen.values()}

    # The three models take turns on the device, and the reference's logits wait on the host.
    theirs = Reference(reference, "float32", device)
    exact = {key: [x.cpu() for x in theirs.logits(passages)] for key, passages in inputs.items()}
    del theirs
    theirs = Reference(baseline, dtype, device)
    yardsticks = {
        key: compare(exact[key], theirs.logits(passages), passages.targets)
        for key, passages in inputs.items()
    }
    del theirs
    torch.cuda.empty_cache()
    count = len(alone.tokens)
    slots = (count + 1) * (length + 2)
    engine = build_engine(model, WorkerSettings(device=device, dtype=dtype, kv_cache_tokens=slots))

    print(f"{count * length:,} tokens in {count} passages, {dtype} on {device}")
    print("Each pair is radixq's figure and then transformers'.")
    print(f"{'':16}{'KL divergence':>20}{'top-1':>18}{'perplexity':>18}{'ratio':>8}  cascade steps")
    failed = []
    for name, scenario in chosen.items():
        passages, yardstick = inputs[scenario.cached], yardsticks[scenario.cached]
        run = scenarios.run(engine, scenario, passages)
        ours = compare(exact[scenario.cached], run.logits, passages.targets)
        print(f"{name:16}{_columns(ours, yardstick)}{run.cascade_steps:15}", flush=True)
        if not ours.kl <= MAX_RATIO * yardstick.kl:  # NaN fails too
            failed.append(name)
    return failed


def _columns(ours: Metrics, theirs: Metrics) -> str:
    return (
        f"{ours.kl:10.2e}{theirs.kl:10.2e}{ours.top1:10.2%}{theirs.top1:8.2%}"
        f"{ours.perplexity:10.3f}{theirs.perplexity:8.3f}{ours.kl / theirs.kl:8.2f}"
    )


def main(arguments: Sequence[str] | None = None) -> None:
    options = parse(arguments)
    transformers.logging.disable_progress_bar()
    try:
        with tempfile.TemporaryDirectory() as scratch:
            model = locate(options.model, weights=True)
            baseline = locate(options.baseline, weights=True) if options.baseline else model
            if options.quantise:
                model, baseline = quantise(model, LAYOUTS[options.quantise], Path(scratch))
            reference = locate(options.reference, weights=True) if options.reference else baseline
            failed = measure(model, baseline, reference, options)
    except CommandError as error:
        sys.exit(str(error))
    if failed:
        sys.exit(f"The divergence is over {MAX_RATIO} times transformers' in: {', '.join(failed)}")


if __name__ == "__main__":
    main()
