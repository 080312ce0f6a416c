"""What one GPU can show of tensor parallelism. NCCL refuses two ranks on one device."""

import atexit
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

import pytest
import torch
import torch.distributed as dist

from tests.support.adapters import flags_for, make_adapters
from tests.support.comparisons import scored
from tests.support.draft_models import Mtp
from tests.support.drafts import assert_drafts_change_nothing
from tests.support.engines import generate, make_engine, random_tokens, request
from tests.support.parallel_engines import ranks
from tests.support.vision_rig import CHATS
from tests.worker.engine import test_lora
from tests.worker.engine.speculation.test_draft_models import VARIED
from tests.worker.engine.speculation.test_verification import constrained_requests
from tests.worker.engine.test_gpu import compare, nothing_compiled

pytestmark = pytest.mark.gpu

SHARING = "cuda:0,cuda:0"
SMALL = {"max_running": 8, "max_batch_tokens": 128, "maskers": 0}
PROMPTS = [random_tokens(length, length) for length in (1, 2, 19, 65, 300)]


def check_logits(engine, folder, dtype):
    """Answers of many lengths, so that the batch shrinks to one row."""
    requests = [scored(prompt, 10 + 4 * index) for index, prompt in enumerate(PROMPTS)]
    results = generate(engine, requests) + generate(engine, requests)
    assert results[-1].cached_tokens == 299
    compare(folder, dtype, [(p, r, None) for p, r in zip(PROMPTS * 2, results, strict=True)])


def test_two_ranks_over_gloo_with_the_host_cache(tiny_model):
    folder, settings = tiny_model("llama-biased"), {"kv_cache_tokens": 1000, "host_cache_gb": 0.05}
    with ranks(folder, 2, device=SHARING, dtype="bfloat16", **SMALL, **settings) as engine:
        check_logits(engine, folder, "bfloat16")
        for seed in range(5):
            generate(engine, [request(random_tokens(300, seed), 1)])
        [result] = generate(engine, [scored(PROMPTS[-1], 40)])
        assert result.cached_tokens == 299
        assert engine.host_cache_use.loaded
    compare(folder, "bfloat16", [(PROMPTS[-1], result, None)])


def test_two_ranks_over_gloo_with_grammars_and_an_mtp_head(tmp_path):
    Mtp("qwen3_5_text", tmp_path)
    settings = SMALL | {"speculate": "mtp", "draft_tokens": 3}
    with ranks(tmp_path, 2, tmp_path, device=SHARING, **settings) as engine:
        requests = VARIED + constrained_requests()[2:4]
        plain = make_engine(tmp_path, tmp_path)
        assert_drafts_change_nothing(engine, plain, requests, predicts=False)


@pytest.mark.filterwarnings("ignore:The following .*_pattern keys")
def test_two_ranks_over_gloo_with_adapters(tiny_model, tmp_path):
    base = tiny_model("llama-biased")
    adapters = make_adapters(base, tmp_path, ["everywhere", "patterns"])
    requests = test_lora.mixed(adapters, PROMPTS[2:])
    with ranks(base, 2, device=SHARING, lora=flags_for(adapters), **SMALL) as engine:
        results = generate(engine, requests)
    test_lora.check(base, adapters, requests, results)


def test_two_ranks_over_gloo_with_images(vision_rigs, monkeypatch):
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")  # for the follower
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    rig = vision_rigs("qwen3_vl")
    with ranks(rig.published.folder, 2, device=SHARING, **SMALL) as engine:
        assert rig.error(CHATS, rig.run(engine, CHATS, as_originals=True)) < 1e-3


def _serve_over_nccl(folder, speculate):
    atexit.register(os._exit, 0)  # as an engine does
    all_reduce, captured = dist.all_reduce, []

    def recording(x):
        captured.append(torch.cuda.is_current_stream_capturing())
        all_reduce(x)

    settings = SMALL | {"speculate": speculate, "draft_tokens": 3, "device": "cuda"}
    with mock.patch.object(dist, "all_reduce", recording), ranks(folder, 1, **settings) as engine:
        assert dist.get_backend() == "nccl"
        assert any(captured)
        captured.clear()
        with nothing_compiled():
            check_logits(engine, folder, "float32")
        assert not captured  # every step was a graph's replay


@pytest.mark.parametrize("has_drafter", [False, True])
def test_nccl_in_cuda_graphs_at_a_size_of_one(tiny_model, has_drafter):
    """In a process of its own, which keeps NCCL's communicator until it ends."""
    folder = tiny_model("llama")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(_serve_over_nccl, folder, str(folder) if has_drafter else "off").result()
