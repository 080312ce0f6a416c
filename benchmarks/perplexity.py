"""What rounding real weights costs, in each quantised layout: `python -m benchmarks.perplexity`."""

import argparse
import math
import statistics
import tempfile
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.quantisers import LAYOUTS, quantise
from radixq_shared.jobs import Sampling
from radixq_shared.settings import DType, WorkerSettings
from radixq_worker.engine.protocol import Request
from radixq_worker.engine.startup import build_engine
from radixq_worker.models.folders import locate

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXT = Path(__file__).with_name("prose.txt")


def tokens_of(folder: Path, text: Path) -> list[int]:
    return list(AutoTokenizer.from_pretrained(folder).encode(text.read_text()))


def ours(folder: Path, token_ids: list[int]) -> float:
    settings = WorkerSettings(dtype=DType.FLOAT32, kv_cache_tokens=len(token_ids) + 1)
    engine, sampling = build_engine(folder, settings), Sampling(top_logprobs=0)
    engine.add(
        Request(
            first_id=0, token_ids=token_ids, max_tokens=0, sampling=sampling, seed=0, scores_from=1
        )
    )
    scores: list[float] = []
    while not engine.is_idle:
        scores += [score.chosen for token in engine.step() for score in token.scores or ()]
    assert len(scores) == len(token_ids) - 1
    return math.exp(-statistics.fmean(scores))


@torch.inference_mode()
def theirs(folder: Path, token_ids: list[int]) -> float:
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    ids = torch.tensor([token_ids])
    return math.exp(model(input_ids=ids, labels=ids).loss)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=MODEL, help="Its weights must be in one file.")
    parser.add_argument("--text", type=Path, default=TEXT)
    parser.add_argument("--layouts", nargs="+", choices=LAYOUTS, default=list(LAYOUTS))
    options = parser.parse_args()

    source = locate(options.model, weights=True)
    token_ids = tokens_of(source, options.text)
    print(f"{f'{len(token_ids)} tokens':20}{'radixq':>10}{'transformers':>14}")

    def report(name: str, packed: Path, rounded: Path) -> None:
        figures = f"{ours(packed, token_ids):10.3f}{theirs(rounded, token_ids):14.3f}"
        print(f"{name:20}{figures}", flush=True)

    report("unquantised", source, source)
    for name in options.layouts:
        with tempfile.TemporaryDirectory() as scratch:
            report(name, *quantise(source, LAYOUTS[name], Path(scratch)))


if __name__ == "__main__":
    main()
