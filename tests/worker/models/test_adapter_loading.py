"""Adapters as people save them, and those that must be refused."""

import pickle
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from radixq_shared.errors import CommandError
from radixq_worker.models.loading.adapter import StoredAdapter
from radixq_worker.models.loading.adapter_config import AdapterConfig
from radixq_worker.models.loading.hub import locate_adapter
from tests.support.engines import make_engine
from tests.support.pooling_models import amend

MODULE = "base_model.model.model.layers.0.self_attn.q_proj"
SHAPES = {"model.layers.0.self_attn.q_proj": (128, 64)}


def pair(module, b=1.0, rank=2, inputs=64):
    return {
        f"{module}.lora_A.weight": torch.ones(rank, inputs),
        f"{module}.lora_B.weight": torch.full((128, rank), b),
    }


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "adapter_config.json").write_text('{"peft_type": "LORA", "r": 2, "bias": "none"}')
    save_file(pair(MODULE), tmp_path / "adapter_model.safetensors")
    return tmp_path


def matrices(folder):
    return StoredAdapter.read(folder).matrices(SHAPES)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"use_dora": True}, r"use_dora \(DoRA\)"),
        ({"modules_to_save": ["lm_head"]}, "modules_to_save"),
        ({"bias": "all"}, "trained biases"),
        ({"peft_type": "IA3"}, "IA3"),
        ({"init_lora_weights": "pissa"}, "pissa"),
        ({"layer_replication": [[0, 1]]}, "layer_replication"),
        ({"from_a_later_peft": {"on": 1}}, "from_a_later_peft"),
        ({"r": 0}, "not valid"),
        ({"lora_alpha": float("nan")}, "not finite"),
        ({"rank_pattern": {"(": 2}}, "not valid"),
        ({"r": 4}, "another model"),
        ({"r": 512}, "the most is 256"),
    ],
)
def test_options_are_refused_by_name(folder, changes, message):
    amend(folder / "adapter_config.json", **changes)
    with pytest.raises(CommandError, match=message):
        matrices(folder)


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        (pair("base_model.model.lm_head"), "changes lm_head"),
        (pair("base_model.model.model.layers.0.mlp.experts.3.up_proj"), r"experts\.3"),
        (pair(MODULE, inputs=32), "another model"),
        ({f"{MODULE}.lora_magnitude_vector": torch.ones(1)}, "lora_magnitude_vector"),
        ({f"{MODULE}2.lora_A.weight": torch.ones(1)}, "only one of"),
    ],
)
def test_tensors_are_refused_by_name(folder, tensors, message):
    save_file(pair(MODULE) | tensors, folder / "adapter_model.safetensors")
    with pytest.raises(CommandError, match=message):
        matrices(folder)


@pytest.mark.parametrize("prefix", ["", "language_model.model.", "model.language_model."])
def test_any_wrapper_and_an_untrained_tower(folder, prefix):
    tensors = pair(f"base_model.model.{prefix}layers.0.self_attn.q_proj")
    tensors |= pair("base_model.model.model.vision_tower.layers.0.self_attn.q_proj", b=0.0)
    save_file(tensors, folder / "adapter_model.safetensors")
    assert matrices(folder).keys() == SHAPES.keys()


def test_a_path_just_above_or_below_an_adapter_gets_advice(folder, tmp_path_factory):
    with pytest.raises(CommandError, match="is a file"):
        locate_adapter(str(folder / "adapter_model.safetensors"))
    run = shutil.copytree(folder, tmp_path_factory.mktemp("run") / "checkpoint-500").parent
    with pytest.raises(CommandError, match="such as checkpoint-500"):
        StoredAdapter.read(run)


def test_a_pickle_may_hold_only_tensors(folder):
    class Touch:
        def __reduce__(self):
            return open, (str(folder / "touched"), "w")

    tensors = load_file(folder / "adapter_model.safetensors")
    torch.save(tensors, folder / "adapter_model.bin")
    (folder / "adapter_model.safetensors").unlink()
    assert matrices(folder).keys() == SHAPES.keys()
    (folder / "adapter_model.bin").write_bytes(pickle.dumps({"a": Touch()}, protocol=2))
    with pytest.raises(CommandError, match="not plain tensors"):
        matrices(folder)
    assert not (folder / "touched").exists()


def test_the_digest_covers_the_weights_and_their_scale(folder, tmp_path_factory):
    first = StoredAdapter.read(folder).digest
    copy = shutil.copytree(folder, tmp_path_factory.mktemp("copy") / "adapter")
    amend(copy / "adapter_config.json", base_model_name_or_path="elsewhere")
    assert StoredAdapter.read(copy).digest == first
    amend(copy / "adapter_config.json", use_rslora=True)
    save_file(pair(MODULE, b=2.0), folder / "adapter_model.safetensors")
    assert len({first, StoredAdapter.read(copy).digest, StoredAdapter.read(folder).digest}) == 3


def test_a_worker_names_the_adapter_that_it_cannot_serve(tiny_model, folder):
    save_file(pair(MODULE, b=float("nan")), folder / "adapter_model.safetensors")
    with pytest.raises(CommandError, match=r"adapter legal\. .* not all finite"):
        make_engine(tiny_model("llama"), lora=[f"legal={folder}"])
    with pytest.raises(CommandError, match="only with radixq's own decoders"):
        make_engine(tiny_model("llama"), lora=[f"legal={folder}"], model_impl="transformers")


@pytest.mark.parametrize("change", [torch.Tensor.to_sparse, lambda tensor: tensor.to("meta")])
def test_tensors_that_cannot_be_used_do_not_crash_the_engine(tiny_model, folder, change):
    (folder / "adapter_model.safetensors").unlink()
    torch.save({name: change(t) for name, t in pair(MODULE).items()}, folder / "adapter_model.bin")
    runner = make_engine(tiny_model("llama")).runner
    with pytest.raises(CommandError, match="cannot be used"):
        runner.load_adapter(folder, StoredAdapter.read(folder).digest)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_as_windows_saves_it(encoding):
    assert AdapterConfig.parse('{"peft_type": "LORA", "r": 4}'.encode(encoding)).r == 4
