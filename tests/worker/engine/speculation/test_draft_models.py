"""Draft models: their logits against a reference, the answers that they leave alone, and loading.

A random drafter knows nothing of its target. At a high temperature they still agree often, because
they sample with the same noise.
"""

import json
import shutil
from contextlib import nullcontext
from unittest import mock

import pytest
import torch
import transformers
from msgspec.structs import replace
from safetensors.torch import load_file, save_file

from radixq_shared.errors import CommandError
from radixq_worker.engine.plan import DRAFTED
from radixq_worker.engine.runner.draft_runner import _POSITION, _ROWS
from radixq_worker.engine.startup.warm_up import warm_up
from radixq_worker.inputs.prompts import PromptEncoder
from radixq_worker.models.loading.model_config import ModelConfig
from tests.support import vision_models
from tests.support.chats import Chat, picture
from tests.support.draft_models import EAGLES, TARGET_LAYERS, Eagle3, Mtp
from tests.support.drafts import (
    DEVICES,
    assert_drafts_change_nothing,
    assert_same_answers,
    draft_counts,
)
from tests.support.engines import (
    encode_chat,
    generate,
    make_engine,
    overlapped,
    random_tokens,
    recorded_plans,
    request,
    with_eager_graphs,
)
from tests.support.recurrent_models import save_hybrid
from tests.support.tiny_models import DECODER, VOCAB_SIZE, save_model
from tests.worker.engine.speculation.test_verification import constrained_requests
from tests.worker.engine.test_gpu import nothing_compiled

HOT = [
    request(random_tokens(length, i), 14 + 5 * i, seed=i, tenant=str(i), temperature=4)
    for i, length in enumerate([1, 9, 40])
]
VARIED = [
    request(random_tokens(25, 0) + random_tokens(i, i), 45, seed=i, **{"temperature": 4} | options)
    for i, options in enumerate(
        [{"n": 2}, {"temperature": 0}, {"frequency_penalty": 1, "top_logprobs": 2}, {"top_p": 0.9}]
    )
]


def speculating(target, speculate, device="cpu", **settings):
    defaults = {"draft_tokens": 3, "max_running": 4, "max_batch_tokens": 24, "maskers": 0}
    return make_engine(target, device=device, speculate=str(speculate), **defaults | settings)


def assert_drafts_equal(reference, engine, plain):
    """Every pass of every round, for rows that are batched, chunked and rolled back."""
    drafter, passes = engine.runner.drafter, []
    kernels = drafter._kernels

    def recording(logits, *noise):
        tokens = kernels.sample(logits, *noise)
        rows, positions = drafter._inputs[[_ROWS, _POSITION], : len(logits)].tolist()
        passes.extend(zip(rows, positions, logits.cpu().clone(), tokens.tolist(), strict=True))
        return tokens

    compiling = nothing_compiled() if engine.runner.is_asynchronous else nullcontext()
    recorder = mock.Mock(sample=recording, shift_features=kernels.shift_features)
    sampling = mock.patch.object(drafter, "_kernels", recorder)
    with sampling, overlapped(), compiling, recorded_plans(engine) as plans:
        results = generate(engine, HOT)
    assert_same_answers(results, generate(plain, HOT))
    counts = draft_counts(results)
    assert 5 < counts.accepted < counts.drafted - 5

    owners = {new.row: new.sequence_id for plan in plans for new in plan.new_rows}
    assert len(owners) == len(HOT)
    for row, id in owners.items():
        own = iter([each[1:] for each in passes if each[0] == row])
        text = HOT[id].token_ids + results[id].token_ids
        for plan in plans:
            drafts = []
            for _ in plan.positions[(plan.rows == row) & (plan.token_ids == DRAFTED)]:
                position, logits, token = next(own)
                expected = reference.logits(text[: position + 1 - len(drafts)], drafts)
                torch.testing.assert_close(logits, expected, atol=1e-3, rtol=0)
                drafts.append(token)
    assert len(passes) > 30
    assert sum(plan.max_shift > 0 for plan in plans) > 3


@pytest.fixture(scope="module")
def deep_llama(tmp_path_factory):
    config = transformers.LlamaConfig(**DECODER | {"num_hidden_layers": TARGET_LAYERS})
    return save_model(config, tmp_path_factory.mktemp("deep"))


@pytest.fixture(scope="module")
def qwen(tmp_path_factory):
    return Mtp("qwen3_5_text", tmp_path_factory.mktemp("qwen"))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("form", EAGLES)
def test_eagle3_equals_its_reference(deep_llama, tmp_path, form, device):
    reference = Eagle3(form, deep_llama, tmp_path)
    engine = speculating(deep_llama, tmp_path, device)
    if (device, form) == ("cpu", "original"):
        with_eager_graphs(engine)
    assert_drafts_equal(reference, engine, make_engine(deep_llama))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "family", ["qwen3_5_text", "qwen3_5_moe_text", "qwen3_next", "deepseek_v3"]
)
def test_an_mtp_head_is_the_default_and_equals_its_reference(tmp_path, family, device):
    reference = Mtp(family, tmp_path)
    assert_drafts_equal(reference, speculating(tmp_path, "auto", device), make_engine(tmp_path))


@pytest.mark.parametrize("device", DEVICES)
def test_a_head_changes_nothing_with_shared_prefixes_and_preemption(qwen, device):
    engine = speculating(qwen.folder, "mtp", device, kv_cache_tokens=130)
    with overlapped():
        assert_drafts_change_nothing(engine, make_engine(qwen.folder), VARIED, predicts=False)
    assert engine.scheduler.preemptions


@pytest.mark.parametrize("device", DEVICES)
def test_a_model_accepts_every_draft_of_its_own_copy(tiny_model, device):
    """So the drafter's cache is right after hits, chunks and preemption, and its noise too."""
    folder, requests = tiny_model("qwen2"), [VARIED[0], VARIED[3]]
    engine = speculating(folder, folder, device, kv_cache_tokens=130)
    with overlapped():
        results = generate(engine, requests)
    assert_same_answers(results, generate(make_engine(folder), requests))
    assert draft_counts(results).accepted == draft_counts(results).drafted > 60
    assert engine.scheduler.preemptions


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("padding", [-8, 8])
def test_a_smaller_model_of_another_shape(tiny_model, tmp_path, padding, device):
    sizes = {"num_hidden_layers": 1, "num_key_value_heads": 1, "vocab_size": VOCAB_SIZE + padding}
    drafter = save_model(transformers.Qwen3Config(**DECODER | sizes), tmp_path)
    folder = tiny_model("llama")
    engine = speculating(folder, drafter, device, tokenizer=folder)
    last_token = request([20, VOCAB_SIZE - 1], 9)
    requests = [*VARIED, last_token, *constrained_requests()[2:4]]
    with overlapped():
        assert_drafts_change_nothing(engine, make_engine(folder, folder), requests, predicts=False)


def test_a_text_model_drafts_for_one_that_takes_images(tiny_model):
    folder = tiny_model("idefics3")
    encoder = PromptEncoder(ModelConfig.read(folder), folder, None)
    prompt = encode_chat(encoder, Chat([[picture("stop"), "What?"]]))
    requests = [request(prompt.token_ids, 60, prompt.images, temperature=4)]
    engine = speculating(folder, tiny_model("llama"))
    assert_drafts_change_nothing(engine, make_engine(folder), requests, predicts=False)


def test_a_head_in_a_model_with_images_and_mrope(qwen, tmp_path):
    folder = vision_models.qwen3_5(tmp_path).folder
    head = {n: t for n, t in load_file(qwen.folder / "model.safetensors").items() if "mtp" in n}
    save_file(load_file(folder / "model.safetensors") | head, folder / "model.safetensors")
    encoder = PromptEncoder(ModelConfig.read(folder), folder, None)
    prompt = encode_chat(encoder, Chat([[picture("stop"), "What?"]]))
    requests = [request(prompt.token_ids, 60, prompt.images, temperature=4, top_logprobs=1)]
    engine, lags = speculating(folder, "mtp"), set()
    head = engine.runner.drafter.model

    def predict(features, caches, logits, predict=head.predict):
        batch = caches[0].batch
        lags.update((batch.positions - batch.mrope_positions).flatten().tolist())
        return predict(features, caches, logits)

    with overlapped(), mock.patch.object(head, "predict", predict):
        assert_drafts_change_nothing(engine, make_engine(folder), requests, predicts=False)
    assert len(lags) == 1  # the head's mRoPE positions are shifted with its own


def test_a_head_that_drafts_badly_is_not_tried_anew_for_each_request(qwen):
    engine = speculating(qwen.folder, "mtp", draft_tokens=None)
    drafted = []
    for seed in range(12):
        with recorded_plans(engine) as plans:
            generate(engine, [request(random_tokens(5, seed), 12, tenant=str(seed))])
        drafted.append(any(DRAFTED in plan.token_ids for plan in plans))
    assert drafted[0]
    assert sum(drafted) < 6


def test_a_drafters_cache_is_counted_in_the_pool(tiny_model):
    folder = tiny_model("llama")
    options = {"kv_cache_tokens": None, "context_length": 1 << 16}
    alone, with_copy = make_engine(folder, **options), speculating(folder, folder, **options)
    assert with_copy.capacity.kv_tokens == alone.capacity.kv_tokens // 2


def test_a_model_whose_head_was_dropped_falls_back_to_lookup(tmp_path):
    folder = save_hybrid("qwen3_5_text", tmp_path)
    engine = speculating(folder, "auto")
    assert engine.capacity.speculation
    assert engine.runner.drafter is None
    with pytest.raises(CommandError, match="--speculate mtp: This model has no MTP head"):
        speculating(folder, "mtp")


def test_a_head_keeps_its_own_type_in_a_quantised_model(qwen, tmp_path):
    """The config lists nothing that was left unquantised."""
    folder = shutil.copytree(qwen.folder, tmp_path / "fp8")
    stored = load_file(folder / "model.safetensors")
    for name in [n for n in stored if "proj" in n and not n.startswith("mtp.layers.0.mlp")]:
        stored[name] = stored[name].to(torch.float8_e4m3fn)
        stored[f"{name}_scale"] = torch.ones(())
    save_file(stored, folder / "model.safetensors")
    config = json.loads((folder / "config.json").read_text())
    config["quantization_config"] = {"quant_method": "fp8", "activation_scheme": "dynamic"}
    (folder / "config.json").write_text(json.dumps(config))
    engine = speculating(folder, "mtp")
    assert_drafts_change_nothing(engine, make_engine(folder), VARIED[:1], predicts=False)


def test_random_weights_need_only_configs(deep_llama, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(EAGLES["original"][0]))
    engine = speculating(deep_llama, tmp_path, load_format="dummy")
    warm_up(engine)
    assert draft_counts(generate(engine, [replace(HOT[1], max_tokens=9)])).drafted


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (
            EAGLES["original"][0] | {"hidden_size": 128},
            "hidden size of 128, and this model's is 64",
        ),
        (EAGLES["original"][0] | {"num_hidden_layers": 2}, "num_hidden_layers 2 is not supported"),
        (EAGLES["original"][0] | {"draft_vocab_size": 999}, "vocabulary is larger"),
        (EAGLES["speculators"][0] | {"eagle_aux_hidden_state_layer_ids": [9]}, "reads layers"),
        ({"architectures": ["DFlashDraftModel"]}, "DFlash drafters are not supported"),
        ({"speculators_model_type": "mlp"}, "speculators_model_type 'mlp' is not supported"),
        ({}, "has no config.json"),
    ],
)
def test_a_drafter_that_does_not_fit_is_refused(deep_llama, tmp_path, config, message):
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(CommandError, match=f"--speculate {tmp_path}: .*{message}"):
        speculating(deep_llama, tmp_path, load_format="dummy")


def test_other_mistakes_are_named(tiny_model, qwen, tmp_path):
    other = shutil.copytree(tiny_model("llama"), tmp_path / "other")
    (other / "tokenizer.json").write_text(json.dumps({"model": {"vocab": {"a": 0}}}))
    for target, drafter, message in [
        ("llama", "none", "must be auto, off, ngram, mtp, a folder or a Hugging Face name"),
        ("llama", other, "tokenizer differs"),
        ("llama", qwen.folder, "cannot have recurrent layers"),
        ("mistral", tiny_model("llama"), "has a layer of full attention"),
    ]:
        with pytest.raises(CommandError, match=message):
            speculating(tiny_model(target), drafter)
