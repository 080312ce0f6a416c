"""Adapters and their base in one batch, against PEFT's merged models."""

import re
import shutil
from contextlib import nullcontext
from itertools import cycle

import pytest
import torch
import transformers
from msgspec.structs import replace
from safetensors.torch import load_file

from benchmarks.lora import write_adapter
from benchmarks.quantisers import LAYOUTS, quantise
from radixq_shared.errors import CommandError
from tests.support import gemma_models
from tests.support.adapters import Adapter, flags_for, make_adapters
from tests.support.comparisons import TOLERANCE, scored, worst_error
from tests.support.engines import (
    Reference,
    generate,
    make_engine,
    overlapped,
    random_tokens,
    recorded_plans,
    request,
    with_eager_graphs,
)
from tests.support.pooling_models import amend
from tests.support.recurrent_models import HYBRIDS, save_hybrid
from tests.support.tiny_models import DECODER, save_model
from tests.worker.engine.test_gpu import compare, gpu_engine, nothing_compiled

pytestmark = pytest.mark.filterwarnings("ignore:The following .*_pattern keys")

USUAL = ["llama-biased", "phi3", "deepseek_v3", "qwen3_5_text", "gemma4-edge", "gpt_bigcode"]
OTHERS = ["cohere", "deepseek_v2", "qwen3_moe", "qwen3_next", "gemma4-moe", "gpt_oss", "idefics3"]


@pytest.fixture
def family(tiny_model, tmp_path):
    def folder(name):
        if name in HYBRIDS:
            return save_hybrid(name, tmp_path / name)
        if name in gemma_models.TEXT_CONFIGS:
            return gemma_models.save_text_model(gemma_models.TEXT_CONFIGS[name], tmp_path / name)
        if name == "gpt_oss":
            config = transformers.GptOssConfig(**DECODER, num_local_experts=6, sliding_window=20)
            return save_model(config, tmp_path / name)
        return tiny_model(name)

    return folder


@pytest.fixture(scope="module")
def llama(tiny_model, tmp_path_factory):
    base = tiny_model("llama")
    return base, make_adapters(base, tmp_path_factory.mktemp("adapters"))


def mixed(adapters, prompts, max_tokens=6):
    """The base and each adapter take the prompts in turn."""
    owners = cycle(["", *(each.digest for each in adapters)])
    return [replace(scored(prompt, max_tokens), adapter=next(owners)) for prompt in prompts]


def check(base, adapters, requests, results):
    plain = Reference(base)
    for adapter in (None, *adapters):
        digest = adapter.digest if adapter else ""
        own = [pair for pair in zip(requests, results, strict=True) if pair[0].adapter == digest]
        reference = adapter.merged(base) if adapter else plain
        assert worst_error(reference, *zip(*own, strict=True)) < TOLERANCE
        assert not adapter or worst_error(plain, *zip(*own, strict=True)) > 100 * TOLERANCE


@pytest.mark.parametrize(
    "name", [*USUAL, *(pytest.param(name, marks=pytest.mark.long) for name in OTHERS)]
)
def test_a_mixed_batch_equals_the_merged_models(family, tmp_path, name):
    base = family(name)
    adapters = make_adapters(base, tmp_path, ["everywhere", "patterns"])
    engine = make_engine(base, lora=flags_for(adapters), max_batch_tokens=48)
    shared = random_tokens(40, 0)
    cold = mixed(adapters, [shared] * 3)
    warm = mixed(adapters, [[*shared, *random_tokens(5, 1)]] * 3)
    cold = [replace(each, messages_end=40) for each in cold]  # for a snapshot there
    results = generate(engine, cold) + generate(engine, warm)
    assert [result.cached_tokens for result in results] == [0] * 3 + [40] * 3
    check(base, adapters, cold + warm, results)


@pytest.mark.parametrize("layout", ["gptq-desc_act", "fp8-blocks"])
def test_a_quantised_base(tiny_model, tmp_path, layout):
    packed, plain = quantise(tiny_model("llama"), LAYOUTS[layout], tmp_path)
    adapters = make_adapters(plain, tmp_path, ["everywhere"])
    requests = mixed(adapters, [random_tokens(20, 0)] * 2)
    results = generate(make_engine(packed, lora=flags_for(adapters)), requests)
    check(plain, adapters, requests, results)


@pytest.mark.parametrize("layout", [None, "fp8-blocks"])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_shared_expert_that_is_stacked_with_the_others(family, tmp_path, layout, device):
    """PEFT would take these names for the routed experts', so the test merges them itself."""
    packed = plain = family("deepseek_v3" if layout else "qwen3_5_moe_text")
    if layout:
        packed, plain = quantise(plain, LAYOUTS[layout], tmp_path)
    merged, folder = Reference(plain), tmp_path / "adapter"
    shared = {
        n: m for n, m in merged.model.named_modules() if re.search(r"shared_experts?\.\w+j$", n)
    }
    write_adapter(folder, {n: m.weight.shape for n, m in shared.items()}, 8, torch.device("cpu"))
    amend(folder / "adapter_config.json", lora_alpha=400)
    stored = load_file(folder / "adapter_model.safetensors")
    for name, module in shared.items():
        a, b = (stored[f"base_model.model.{name}.lora_{half}.weight"].float() for half in "AB")
        module.weight.data += 50 * b @ a
    engine = make_engine(packed, lora=[f"a={folder}"], device=device, max_running=4)
    [digest] = engine.runner.adapters.digests
    requests = mixed([Adapter(folder, digest)], [random_tokens(20, 0)] * 2)
    results = generate(engine, requests)
    tolerance = TOLERANCE if device == "cpu" else 1e-3  # as in `compare`
    assert worst_error(Reference(plain), requests[:1], results[:1]) < tolerance
    assert worst_error(merged, requests[1:], results[1:]) < tolerance
    assert worst_error(Reference(plain), requests[1:], results[1:]) > 0.1


@pytest.mark.parametrize("slots", [1, 2])
def test_more_adapters_than_slots_with_preemption_and_graphs(llama, slots):
    base, adapters = llama
    engine = make_engine(base, lora=flags_for(adapters), max_loras=slots, kv_cache_tokens=60)
    requests = mixed(adapters, [random_tokens(10, seed) for seed in range(12)], max_tokens=30)
    requests = [replace(each, tenant=str(i % 3)) for i, each in enumerate(requests)]
    with overlapped():
        results = generate(with_eager_graphs(engine), requests)
    assert engine.scheduler.preemptions > 0
    check(base, adapters, requests, results)


def test_the_host_tier_keeps_each_adapters_prefix_apart(llama):
    base, adapters = llama
    options = {"kv_cache_tokens": 400, "host_cache_gb": 0.004}
    engine = make_engine(base, lora=flags_for(adapters), **options)
    requests = mixed(adapters, [random_tokens(300, 0)] * 4, max_tokens=2) * 2
    results = [generate(engine, [each])[0] for each in requests]
    assert [result.cached_tokens for result in results] == [0] * 4 + [299] * 4
    check(base, adapters, requests, results)


def test_drafts_are_verified_with_their_adapter(llama):
    base, adapters = llama
    engine = make_engine(base, lora=flags_for(adapters), speculate="ngram", draft_tokens=3)
    requests = mixed(adapters, [random_tokens(10, seed) for seed in range(4)], max_tokens=12)
    answers = [result.token_ids for result in generate(engine, requests)]
    requests = [replace(r, prediction=ids) for r, ids in zip(requests, answers, strict=True)]
    with overlapped():
        results = generate(engine, requests)
    assert all(any(t.drafts and t.drafts.accepted for t in each.tokens) for each in results)
    check(base, adapters, requests, results)


def test_adapters_come_and_go_while_sequences_run(family, tmp_path):
    """A graph that is captured late must not advance a recurrent state twice."""
    base = family("qwen3_5_text")
    small, large = adapters = make_adapters(base, tmp_path, ["last", "everywhere"])
    engine = with_eager_graphs(make_engine(base))
    requests = mixed(adapters, [random_tokens(10, seed) for seed in range(3)], max_tokens=12)
    step, steps = engine.step, iter(range(100))

    def step_and_load():
        if next(steps) == 4:  # its larger buffers replace those of the one that is running
            engine.runner.load_adapter(large.folder, large.digest)
        return step()

    engine.step = step_and_load
    generate(engine, [replace(requests[0], max_tokens=2)])
    engine.runner.load_adapter(small.folder, small.digest)
    results = generate(engine, requests[:2])
    engine.runner.unload_adapter(small.digest)
    results += generate(engine, requests[2:])
    check(base, adapters, requests, results)
    assert engine.runner.adapters.digests == [large.digest]


def test_other_files_than_were_identified_are_refused(llama, tmp_path):
    base, (first, second, _) = llama
    with pytest.raises(CommandError, match="have changed"):
        make_engine(base).runner.load_adapter(second.folder, first.digest)


def test_a_hundred_adapters_share_a_few_buffers(llama, tmp_path):
    base, (first, *_) = llama
    folders = [shutil.copytree(first.folder, tmp_path / str(i)) for i in range(100)]
    for alpha, folder in enumerate(folders, start=1):
        amend(folder / "adapter_config.json", lora_alpha=alpha / 10)
    engine = make_engine(base, lora=[f"{each.name}={each}" for each in folders], max_loras=4)
    bank = engine.runner.adapters
    requests = [replace(scored([20, 21, 22], 2), adapter=digest) for digest in bank.digests]
    results = generate(engine, requests)
    assert len({result.logprobs.sum().item() for result in results}) == 100
    assert len(bank._memory) + len(bank._spare) == 4
    last = Adapter(folders[-1], bank.digests[-1])
    assert worst_error(last.merged(base), requests[-1:], results[-1:]) < TOLERANCE


def steps_until_served(engine, waiting, arrival=None):
    engine._pacer.is_timed = False  # as on a GPU
    engine.add(replace(waiting, first_id=1000))
    with recorded_plans(engine) as plans:
        for first_id in range(1001, 1100):
            if arrival:
                engine.add(replace(arrival, first_id=first_id))
            if any(token.sequence_id == 1000 for token in engine.step()):
                break
    return len(plans)


def test_a_busy_adapter_does_not_keep_its_slot_for_ever(llama):
    base, (busy, rare, _) = llama
    engine = make_engine(base, lora=flags_for([busy, rare]), max_loras=1)
    arrival = busy.applied_to(request([20, 21], 6, tenant="busy"))
    engine.add(arrival)
    engine.step()
    assert steps_until_served(engine, rare.applied_to(request([20], tenant="rare")), arrival) < 10


def test_a_batch_gives_up_its_slot(llama):
    base, (batch, urgent, _) = llama
    engine = make_engine(base, lora=flags_for([batch, urgent]), max_loras=1)
    engine.add(replace(batch.applied_to(request([20, 21], 90)), background=True))
    engine.step()
    assert steps_until_served(engine, urgent.applied_to(request([20]))) <= 1


def test_the_adapter_that_has_been_idle_longest_leaves_the_device(llama):
    base, (a, b, c) = llama
    engine = make_engine(base, lora=flags_for([a, b, c]), max_loras=2)
    with recorded_plans(engine) as plans:
        for adapter in (a, b, a, c, a):
            generate(engine, [adapter.applied_to(request([20], 1))])
    assert [new.adapter.slot for plan in plans for new in plan.new_rows] == [1, 2, 1, 2, 1]


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("name", "dtype", "is_late"),
    [
        ("llama-biased", "float32", False),
        ("llama-biased", "bfloat16", True),
        ("phi3", "bfloat16", False),
        ("deepseek_v3", "float32", True),
        ("qwen3_5_text", "float32", True),
        ("gemma4-edge", "float32", False),
    ],
)
def test_on_a_gpu(family, tmp_path, name, dtype, is_late):
    base = family(name)
    adapters = make_adapters(base, tmp_path)
    lora = [] if is_late else flags_for(adapters)
    engine = gpu_engine(base, dtype, lora=lora, max_loras=2, max_running=16, max_batch_tokens=1200)
    for adapter in adapters:
        engine.runner.load_adapter(adapter.folder, adapter.digest)
    lengths = (1, 2, 19, 37, 65, 150, 700, 1100, 5, 9, 33, 300)
    requests = mixed(adapters, [random_tokens(length, length) for length in lengths], 24)
    with nullcontext() if is_late else nothing_compiled():
        results = generate(engine, requests)
    for index, reference in enumerate([Reference, *(each.merged for each in adapters)]):
        own = zip(requests[index::4], results[index::4], strict=True)
        compare(base, dtype, [(r.token_ids, result, None) for r, result in own], reference)


@pytest.mark.gpu
@pytest.mark.parametrize("layout", ["awq", "fp8"])
def test_a_quantised_base_on_a_gpu(tmp_path, layout):
    config = transformers.LlamaConfig(**DECODER | {"hidden_size": 256, "intermediate_size": 512})
    packed, plain = quantise(save_model(config, tmp_path / "base"), LAYOUTS[layout], tmp_path)
    adapters = make_adapters(plain, tmp_path, ["everywhere"])
    engine = gpu_engine(packed, "float32", lora=flags_for(adapters), max_running=8)
    requests = mixed(adapters, [random_tokens(length, length) for length in (3, 70, 300, 9)])
    results = generate(engine, requests)
    for index, reference in enumerate([Reference, adapters[0].merged]):
        own = zip(requests[index::2], results[index::2], strict=True)
        compare(plain, "float32", [(r.token_ids, result, None) for r, result in own], reference)
