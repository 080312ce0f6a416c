"""What the GPU can do at best, and what transformers does on it."""

import time
from collections.abc import Callable
from pathlib import Path

import torch
from transformers import AutoConfig, AutoModelForCausalLM

from benchmarks import workloads


def ceilings() -> tuple[float, float]:
    """Bytes a second for a large copy (read plus written), and FLOP/s for a short bf16 matmul."""
    source = torch.randn(2**31, dtype=torch.bfloat16, device="cuda")
    target, square = torch.empty_like(source), source[: 8192**2].view(8192, 8192)
    bandwidth = 2 * source.nbytes / _seconds(lambda: target.copy_(source))
    return bandwidth, 2 * 8192**3 / _seconds(lambda: square @ square.T)


def transformers_single(folder: Path) -> float:
    """Seconds that `generate` takes for the `single` workload, on its second run."""
    with torch.device("cuda"):
        config = AutoConfig.from_pretrained(folder)
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    [request] = workloads.requests("single")
    prompt = torch.tensor([request.prompt], device="cuda")
    model.generate(prompt, max_new_tokens=8, do_sample=False)
    start = time.perf_counter()
    length = request.max_tokens
    output = model.generate(prompt, min_new_tokens=length, max_new_tokens=length, do_sample=False)
    assert len(output[0].tolist()) == len(request.prompt) + length
    return time.perf_counter() - start


def _seconds(work: Callable[[], object], repeats: int = 10) -> float:
    for _ in range(3):
        work()
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(repeats):
        work()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / repeats
