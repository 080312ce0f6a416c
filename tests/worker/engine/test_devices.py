"""Choosing a device on machines that this one stands in for, by PyTorch's answers about them."""

import os
import sys
from types import SimpleNamespace

import pytest
import torch

from radixq_shared.errors import CommandError
from radixq_worker import machine
from tests.support.engines import make_engine

TOO_OLD = "The NVIDIA driver on your system is too old (found version 12040). Please update it."


@pytest.fixture
def start(tiny_model, monkeypatch, tmp_path):
    """Starts an engine where CUDA does not work, and returns its device."""

    def fail():
        raise RuntimeError(TOO_OLD)

    def run(device="auto", cuda="13.0", nvml_count=1, files=(), visible=None):
        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: cuda is not None)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: nvml_count)
        monkeypatch.setattr(torch.cuda, "init", fail)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        if visible is not None:
            monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        if not nvml_count:
            monkeypatch.setattr("radixq_worker.engine.startup.devices.DEVICE_FILES", tmp_path)
        for name in files:
            (tmp_path / name).touch()
        return make_engine(folder, device=device).capacity.device

    folder = tiny_model("llama")
    return run


@pytest.mark.parametrize(
    "machine",
    [{}, {"visible": "1"}, {"device": "cuda"}, {"nvml_count": 0, "files": ["nvidia0"]}],
    ids=str,
)
def test_a_gpu_that_pytorch_cannot_use_stops_the_start(start, machine):
    with pytest.raises(CommandError, match=r"CUDA 13\.0.*--device cpu.*driver .* is too old") as e:
        start(**machine)
    assert ". " not in str(e.value)


def test_a_gpu_before_ampere_stops_the_start(tiny_model, monkeypatch):
    folder = tiny_model("llama")
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    answers = {
        "is_available": True,
        "init": None,
        "device_count": 1,
        "get_device_capability": (7, 5),
        "get_device_name": "Tesla T4",
    }
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    with pytest.raises(CommandError, match=r"8\.0 \(Ampere\) or later, but the Tesla T4 has 7\.5"):
        make_engine(folder, device="auto")


@pytest.mark.parametrize(
    "machine",
    [
        {"device": "cpu"},
        {"nvml_count": 0, "files": ["nvidiactl"]},
        {"nvml_count": 0, "files": ["nvidia0"], "visible": ""},
        {"nvml_count": 0, "files": ["nvidia0"], "visible": "-1"},
    ],
    ids=str,
)
def test_the_cpu_serves_if_no_gpu_is_offered(start, machine):
    assert start(**machine) == "cpu"


def test_a_build_without_cuda_says_that_it_leaves_a_gpu_idle(start, caplog):
    assert start(cuda=None, nvml_count=0, files=["nvidia0"]) == "cpu"
    assert "built without CUDA" in caplog.text


@pytest.mark.parametrize(("quota", "cores"), [(None, 64), ("max 100", 64), ("450 100", 4)])
def test_a_containers_quota_limits_the_cores(quota, cores, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.setattr(machine, "CGROUP", tmp_path)
    if quota:
        (tmp_path / "cpu.max").write_text(f"{quota}\n")
    assert machine.usable_cores() == cores


def test_an_engine_starts_without_linuxs_calls(tiny_model, monkeypatch):
    monkeypatch.delattr(os, "sched_getaffinity")
    monkeypatch.delattr(os, "memfd_create")
    monkeypatch.setattr("radixq_worker.kernels.sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setitem(sys.modules, "radixq_worker.kernels.numba", None)  # importing it now fails
    assert make_engine(tiny_model("llama")).capacity.device == "cpu"
