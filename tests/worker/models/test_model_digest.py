"""What tells one model from another, and what it costs to find out."""

import hashlib
import os
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from radixq_shared.errors import CommandError
from radixq_shared.jobs import Task
from radixq_shared.settings import LoadFormat, Quantization
from radixq_worker.models.loading import file_hashes
from radixq_worker.models.loading.identity import model_digest
from radixq_worker.models.loading.model_config import ModelConfig
from tests.support.pooling_models import amend, describe_modules, write_json
from tests.support.vision_models import FAMILIES


def digest(folder, load_format=LoadFormat.AUTO, **options):
    return model_digest(ModelConfig.read(folder, **options), load_format)


def change_one_weight(folder):
    path = folder / "model.safetensors"
    weights = {name: tensor.clone() for name, tensor in load_file(path).items()}
    weights[max(weights)].view(-1)[3] += 1
    save_file(weights, path, {"format": "pt"})


@pytest.fixture
def copy(tiny_model, tmp_path):
    return shutil.copytree(tiny_model("smolvlm"), tmp_path / "model")


def test_copies_agree_whatever_lies_beside_them_and_however_they_are_served(tiny_model, copy):
    for name in ("README.md", "training_args.bin", "consolidated.safetensors"):
        (copy / name).write_text("not read")
    amend(copy / "config.json")  # the same keys, laid out differently
    assert digest(copy, context_length=100, task=Task.EMBED) == digest(tiny_model("smolvlm"))


@pytest.mark.parametrize(
    "change",
    [
        change_one_weight,
        lambda folder: amend(folder / "config.json", scale_factor=4),
        lambda folder: amend(folder / "preprocessor_config.json", image_mean=[0.4] * 3),
        lambda folder: amend(folder / "generation_config.json", temperature=0.3),
        lambda folder: write_json(folder / "quantize_config.json", {"bits": 4}),
        lambda folder: describe_modules(folder, "mean"),
    ],
)
def test_whatever_changes_results_changes_the_digest(copy, change):
    before = digest(copy)
    change(copy)
    assert digest(copy) != before


def test_rounding_the_weights_as_they_load_changes_the_digest(copy):
    assert digest(copy, quantization=Quantization.FP8) != digest(copy)


def test_a_tower_that_is_stored_elsewhere_counts(tmp_path):
    folder = FAMILIES["original_llava"](tmp_path).folder
    tower = folder / ModelConfig.read(folder).vision.names.external_tower.source
    before = digest(folder)
    weights = torch.load(tower / "pytorch_model.bin")
    weights["vision_model.embeddings.class_embedding"][3] += 1
    torch.save(weights, tower / "pytorch_model.bin")
    assert digest(folder) != before


def test_dummy_weights_are_another_model_and_need_no_files(copy):
    real, dummy = digest(copy), digest(copy, LoadFormat.DUMMY)
    (copy / "model.safetensors").unlink()
    assert real != dummy == digest(copy, LoadFormat.DUMMY)
    with pytest.raises(CommandError, match="no safetensors"):
        digest(copy)


@pytest.fixture
def reads(monkeypatch, tmp_path):
    """The files that are read whole. Hashes are cached even for small and new files."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(file_hashes, "MIN_REMEMBERED_BYTES", 0)
    monkeypatch.setattr(file_hashes, "CLOCK_TICK_SECONDS", 0)
    seen, file_digest = [], hashlib.file_digest
    monkeypatch.setattr(
        hashlib, "file_digest", lambda file, kind: seen.append(file.name) or file_digest(file, kind)
    )
    return seen


def test_weights_are_read_once_until_they_change(copy, reads):
    path, first = copy / "model.safetensors", digest(copy)
    assert digest(copy) == first
    assert reads == [str(path)]

    before = path.stat()
    with path.open("r+b") as file:
        file.seek(-4, os.SEEK_END)
        file.write(b"\1\2\3\4")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert digest(copy) != first


def test_a_file_that_was_written_a_moment_ago_is_not_remembered(copy, reads, monkeypatch):
    monkeypatch.setattr(file_hashes, "CLOCK_TICK_SECONDS", 3600)
    assert digest(copy) == digest(copy)
    assert len(reads) == 2


def test_a_cache_that_cannot_be_written_only_costs_time(copy, reads, tmp_path):
    (tmp_path / "cache").write_text("a file, where the folder would be")
    assert digest(copy) == digest(copy)
    assert len(reads) == 2


def test_so_does_having_no_home(copy, reads, monkeypatch):
    monkeypatch.delenv("HOME", raising=False)
    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    assert digest(copy) == digest(copy)
    assert len(reads) == 2


def test_a_download_is_not_read_unless_it_was_overwritten(copy, reads, tmp_path):
    link, expected = copy / "model.safetensors", digest(copy)
    blob = tmp_path / "blobs" / hashlib.sha256(link.read_bytes()).hexdigest()
    blob.parent.mkdir()
    link.rename(blob)
    link.symlink_to(blob)
    reads.clear()
    assert digest(copy) == expected
    assert not reads

    os.utime(link, (0, 0), follow_symlinks=False)
    link.write_bytes(link.read_bytes()[:-4] + b"\1\2\3\4")
    assert digest(copy) != expected
