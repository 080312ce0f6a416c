"""A checkpoint that cannot be served stops the load with a message that names the reason."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from radixq_shared.errors import CommandError
from radixq_worker.models.checkpoint import Checkpoint
from radixq_worker.prompts import PromptEncoder
from tests.support.engines import Reference, generate, make_engine, request


@pytest.fixture
def folder(tiny_model, tmp_path):
    return shutil.copytree(tiny_model("llama"), tmp_path / "model")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "mamba"}, "'mamba' is not supported"),
        ({"hidden_act": "gelu"}, "hidden_act 'gelu' is not supported"),
        ({"rope_parameters": {"rope_type": "proportional"}}, "'proportional' is not supported"),
        ({"quantization_config": {"quant_method": "awq"}}, "awq"),
        ({"intermediate_size": 100}, r"gate_proj.weight has the shape \[96, 64\]"),
        ({"num_hidden_layers": 3}, "lacks weights: model.layers.2"),
        ({"num_hidden_layers": 1}, "unexpected weights: model.layers.1"),
        ({"max_position_embeddings": 10**11}, "Too little memory"),
        ({"hidden_size": "wide"}, "config.json is invalid"),
        ({"num_hidden_layers": 40, "intermediate_size": 2**32}, "Too little memory"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_config_that_cannot_be_served(folder, change, message):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | change))
    with pytest.raises(CommandError, match=message):
        make_engine(folder)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("config.json", None, "no config.json"),
        ("config.json", "{", "Cannot read"),
        ("model.safetensors", None, "no safetensors or .bin weights"),
        ("model.safetensors", "truncated", "Cannot read the weights"),
    ],
)
def test_missing_or_damaged_files(folder, name, content, message):
    (folder / name).unlink()
    if content:
        (folder / name).write_text(content)
    with pytest.raises(CommandError, match=message):
        make_engine(folder)


def test_a_missing_tokenizer(folder):
    for path in folder.glob("tokenizer*"):
        path.unlink()
    with pytest.raises(CommandError, match="--tokenizer"):
        PromptEncoder(Checkpoint.read(folder), folder, None)


@pytest.mark.parametrize("device", ["tpu", "cuda:x", "cuda:99"])
def test_a_device_that_is_not_there(folder, device):
    with pytest.raises(CommandError, match="device"):
        make_engine(folder, device=device)


def test_shards_and_leftovers_load(folder, tmp_path):
    sharded = tmp_path / "sharded"
    Reference(folder).model.save_pretrained(sharded, max_shard_size="100KB")
    first, *others = sorted(sharded.glob("*.safetensors"))
    leftover = {"model.layers.0.self_attn.rotary_emb.inv_freq": torch.ones(16)}
    save_file({k: v.clone() for k, v in load_file(first).items()} | leftover, first)
    assert others
    ours, whole = (generate(make_engine(f), [request([20, 21])]) for f in (sharded, folder))
    assert ours == whole
