"""`radixq check`, and `--revision`."""

import json
import shutil
import subprocess

import pytest
from huggingface_hub import constants, hf_api
from safetensors.torch import load_file, save_file
from typer.testing import CliRunner

from radixq.main import app
from radixq_shared.errors import CommandError
from radixq_shared.settings import LoadFormat, WorkerSettings
from radixq_worker.engine.startup.estimate import estimate
from radixq_worker.models.loading.hub import locate, locate_adapter
from radixq_worker.models.loading.identity import model_digest
from radixq_worker.models.loading.model_config import ModelConfig
from tests.support import deployments
from tests.support.draft_models import Mtp
from tests.support.engines import make_engine
from tests.support.formats import DEEPSEEK_V3
from tests.support.mock_hub import REPOSITORY, Hub, mock_hub
from tests.support.pooling_models import amend
from tests.support.reply_rig import save_tokenizer
from tests.support.transformers_models import save_tiny, tiny_config

QWEN3_8B = {
    "model_type": "qwen3",
    "dtype": "bfloat16",
    "vocab_size": 151936,
    "hidden_size": 4096,
    "intermediate_size": 12288,
    "num_hidden_layers": 36,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 40960,
}


def check(*arguments):
    result = CliRunner().invoke(app, ["check", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return " ".join(result.output.split())


def with_only_an_index(source, folder, change=set):
    shutil.copytree(source, folder)
    names = change(load_file(folder / "model.safetensors"))
    (folder / "model.safetensors").unlink()
    index = {"weight_map": dict.fromkeys(names, "model-00001-of-00001.safetensors")}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    return folder


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        # It has 8.19 billion weights, and 147,456 bytes of cache for each token.
        ([], ["on a GPU", "16.4 GB for the weights", "6.0 GB of cache", "of 40,960 tokens"]),
        (["--max-model-len", "8K"], ["1.2 GB of cache for each sequence of 8,192 tokens"]),
        (["--kv-cache-dtype", "fp8"], ["3.0 GB of cache"]),
        (["--quantization", "fp8"], ["rounded to fp8", "9.4 GB for the weights"]),
        (["--dtype", "float32"], ["in float32", "32.8 GB for the weights", "12.1 GB of cache"]),
        (["--task", "embed"], ["embed, from text", "15.1 GB for the weights"]),
        (["--chat-template", "{{ tools }}[TOOL_CALLS]"], ["Tools Mistral"]),
    ],
)
def test_a_config_is_enough_and_flags_change_the_answer(tmp_path, flags, expected):
    (tmp_path / "config.json").write_text(json.dumps(QWEN3_8B))
    output = check(tmp_path, "--device", "cuda", *flags)
    usual = ["can run", "radixq's own model", "Tensors not checked", "Cannot load a tokenizer"]
    assert [part for part in usual + expected if part not in output] == []


@pytest.mark.parametrize("family", ["qwen2", "qwen3_moe", "idefics3"])
def test_the_weights_take_what_it_says(tiny_model, family):
    config = ModelConfig.read(tiny_model(family))
    runner = make_engine(config.folder).runner
    tower = dict(runner.images.tower.named_weights()) if runner.images else {}
    taken = sum(weight.nbytes for weight in (runner.model.weights | tower).values())
    assert estimate(config, WorkerSettings(device="cpu")).weight_bytes == taken


def test_it_counts_the_mtp_head_that_a_worker_would_load(tmp_path):
    folder = Mtp("qwen3_5_text", tmp_path / "whole").folder
    runner, config = make_engine(folder, speculate="auto").runner, ModelConfig.read(folder)
    auto, ngram = (
        estimate(config, WorkerSettings(device="cpu", speculate=each)) for each in ("auto", "ngram")
    )
    head_bytes = sum(weight.nbytes for weight in runner.drafter.model.weights.values())
    assert auto.weight_bytes == ngram.weight_bytes + head_bytes
    assert auto.sequence_bytes > ngram.sequence_bytes
    assert "Drafter the model's MTP head" in check(with_only_an_index(folder, tmp_path / "index"))
    assert "Drafter" not in check(folder, "--speculate", "ngram")
    headless = with_only_an_index(
        folder, tmp_path / "headless", lambda names: {n for n in names if "mtp." not in n}
    )
    assert "Drafter" not in check(headless)


@pytest.mark.parametrize("impl", ["native", "transformers"])
def test_every_tensor_of_an_index_is_accounted_for(tiny_model, tmp_path, impl):
    source, norm = tiny_model("qwen3_moe"), "model.norm.weight"
    count = len(load_file(source / "model.safetensors"))
    output = check(with_only_an_index(source, tmp_path / "whole"), "--model-impl", impl)
    assert f"all {count} are accounted for" in output
    assert "Warning" not in output
    for name, change, message in (
        ("fewer", lambda names: names.keys() - {norm}, f"cannot run.* lacks weights: {norm}"),
        ("more", lambda names: {*names, "v_head.weight"}, "unexpected weights: v_head.weight"),
    ):
        with pytest.raises(CommandError, match=message):
            check(with_only_an_index(source, tmp_path / name, change), "--model-impl", impl)


def test_it_says_when_a_model_runs_as_transformers(tmp_path):
    folder = save_tiny(tiny_config("olmo2"), tmp_path)
    assert "runs as transformers' Olmo2ForCausalLM" in check(folder)
    with pytest.raises(CommandError, match="'olmo2' is not supported"):
        check(folder, "--model-impl", "native")
    with pytest.raises(CommandError, match="--deterministic works only with"):
        check(folder, "--deterministic", "--device", "cuda")


@pytest.mark.parametrize(("tags", "name"), [(DEEPSEEK_V3.tags, "DeepSeek-V3"), ((), "Hermes, ")])
def test_it_names_the_format_that_is_served(tiny_model, tmp_path, tags, name):
    """R1's distillations have its template, but not its markers."""
    save_tokenizer(DEEPSEEK_V3._replace(tags=tags), tmp_path)
    assert f"Tools {name}" in check(tiny_model("llama"), "--tokenizer", tmp_path)


def test_it_names_the_flag_that_qwen3_reranker_needs(tiny_model, tmp_path_factory):
    assert "--task classify" not in check(tiny_model("qwen3"))
    folder = shutil.copytree(tiny_model("qwen3"), tmp_path_factory.mktemp("hub") / "Qwen3-Reranker")
    assert "Serve it with `--task classify`" in check(folder)


@pytest.fixture
def hub(tiny_model, tmp_path, monkeypatch):
    """Its branches differ in their context, and in one weight."""
    other = shutil.copytree(tiny_model("llama"), tmp_path / "other")
    weights = load_file(other / "model.safetensors")
    weights["model.norm.weight"] = -weights["model.norm.weight"]
    save_file(weights, other / "model.safetensors")
    short = shutil.copytree(other, tmp_path / "short")
    amend(short / "config.json", max_position_embeddings=300)
    with mock_hub({"main": tiny_model("llama"), "other": other, "short": short}) as hub:
        template = hub.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", hub.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(hf_api.api, "endpoint", hub.url)
        yield hub


def test_an_adapters_tokenizer_is_fetched_to_be_compared(hub):
    fetched = {path.name for path in locate_adapter(REPOSITORY).iterdir()}
    assert fetched == {"chat_template.jinja", "tokenizer.json", "tokenizer_config.json"}


def test_offline_an_adapter_needs_no_tokenizer_in_the_cache(hub, monkeypatch):
    folder = locate_adapter(REPOSITORY)
    (folder / "tokenizer.json").unlink()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert locate_adapter(REPOSITORY) == folder


def test_of_a_revisions_weights_it_fetches_only_the_header(hub, tiny_model):
    output = check(REPOSITORY, "--revision", "short", "--tokenizer", REPOSITORY)
    assert f"Commit {Hub.commit_of('short')}" in output
    assert "Context 300 tokens" in output
    assert "all 21 are accounted for" in output
    assert {sent.commit for sent in hub.sent} == {Hub.commit_of("short")}
    [header] = (sent for sent in hub.sent if sent.file == "model.safetensors")
    assert header.size < (tiny_model("llama") / "model.safetensors").stat().st_size / 4


def test_a_revision_has_the_identity_of_its_files(hub):
    def digest(folder):
        return model_digest(ModelConfig.read(folder), LoadFormat.AUTO)

    main, other = (digest(locate(REPOSITORY, each, weights=True)) for each in (None, "other"))
    assert main != other == digest(hub.revisions["other"])


def test_a_revision_that_cannot_be_had(hub, tiny_model):
    with pytest.raises(CommandError, match="no branch, tag or commit 'v9'"):
        check(REPOSITORY, "--revision", "v9")
    with pytest.raises(CommandError, match=r"--revision is for .* is a folder"):
        check(tiny_model("llama"), "--revision", "main")


@pytest.mark.long
def test_a_server_fetches_nothing_but_its_revision(hub, tmp_path, monkeypatch):
    monkeypatch.setitem(deployments.ENVIRONMENT, "HF_ENDPOINT", hub.url)
    monkeypatch.setitem(deployments.ENVIRONMENT, "HF_HUB_CACHE", str(tmp_path / "cache"))
    flags = "--revision", "short", "--tokenizer", REPOSITORY
    with deployments.embedded(REPOSITORY, tmp_path, *flags, launch=subprocess.Popen) as server:
        assert server.complete("Hello", max_tokens=2).usage.completion_tokens
    assert {sent.commit for sent in hub.sent} == {Hub.commit_of("short")}
    assert "model.safetensors" in {sent.file for sent in hub.sent}


def test_a_refusal_is_one_line_and_a_failing_status(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "mamba"}')
    result = deployments.run_radixq("check", tmp_path)
    assert (result.returncode, result.stdout) == (1, "")
    [line] = result.stderr.splitlines()
    assert "'mamba' is not supported" in line
    assert "recurrent" in line
