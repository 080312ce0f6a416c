"""Adapters keep within the host's memory and a container's limit."""

import tracemalloc
from types import SimpleNamespace

import pytest
import torch

from benchmarks.lora import write_adapter
from radixq_shared.errors import CommandError
from radixq_worker import machine
from radixq_worker.models.loading.adapter import read_digest
from radixq_worker.models.loading.adapter_memory import host_limit
from radixq_worker.service.adapters import identify
from tests.support.adapters import Adapter
from tests.support.engines import generate, make_engine, request

MB, GB = 10**6, 10**9
REFUSAL = r"takes [\d,]+ MB of host memory, but adapters may have only"


@pytest.fixture
def container(tmp_path, monkeypatch):
    """Writes a cgroup's files, on a host with memory to spare."""
    monkeypatch.setattr(machine, "CGROUP", tmp_path)
    monkeypatch.setattr(machine.psutil, "virtual_memory", lambda: SimpleNamespace(available=10**12))
    (tmp_path / "memory").mkdir()

    def write(free, version=2):
        """Other processes have 60 GB, and the page cache fills the rest."""
        limit, stat, counts = {
            1: ("memory/memory.limit_in_bytes", "memory", "rss 1\ntotal_rss {}\ntotal_shmem {}\n"),
            2: ("memory.max", ".", "anon {}\nshmem {}\nfile {}\n"),
        }[version]
        (tmp_path / limit).write_text(f"{60 * GB + free}\n")
        (tmp_path / stat / "memory.stat").write_text(counts.format(50 * GB, 10 * GB, free))

    return write


def adapter(folder, rank):
    shapes = {f"model.layers.{i}.self_attn.q_proj": (128, 64) for i in range(2)}
    return Adapter(write_adapter(folder, shapes, rank, torch.device("cpu")), read_digest(folder))


@pytest.mark.parametrize("version", [1, 2])
def test_the_limit_is_a_share_of_what_a_container_has_left(container, version):
    container(9 * GB, version)
    assert host_limit(0, ranks=1, promised=0) == 6 * GB
    assert host_limit(0, ranks=1, promised=4 * GB) == 3 * GB
    container(5 * GB, version)  # two ranks have taken 2 GB each
    assert host_limit(2 * GB, ranks=2, promised=0) == 3 * GB


def test_a_small_container_has_room_for_a_small_adapter(container):
    container(900 * MB)
    assert host_limit(0, ranks=1, promised=500 * MB) == 150 * MB
    assert host_limit(0, ranks=1, promised=GB) == 0


def test_a_file_that_cannot_fit_is_refused_before_it_is_hashed(container, tmp_path, monkeypatch):
    folder, _ = adapter(tmp_path / "huge", 1)
    with (folder / "adapter_model.safetensors").open("wb") as file:
        file.truncate(6 * GB)
    container(20 * GB)
    monkeypatch.setattr("radixq_worker.models.loading.adapter.read_digest", pytest.fail)
    with pytest.raises(CommandError, match="takes 24,000 MB of host memory"):
        identify(str(folder), None)


def test_a_hundred_adapters_of_an_8b_model_fit_in_what_the_manual_says(container):
    held = 99 * 84 * MB
    container(13 * GB - held)
    assert held + 5 * 84 * MB < host_limit(held, ranks=1, promised=0)


@pytest.mark.parametrize(("max_loras", "expected"), [(1, 5), (16, 3)])
def test_adapters_are_refused_at_the_limit_until_one_is_removed(
    container, tiny_model, tmp_path, max_loras, expected
):
    """Each is 384 KiB, as is each of a CPU's buffers, and loading takes 2 of those more."""
    engine, size = make_engine(tiny_model("llama"), max_loras=max_loras), 256 * 384 * 4
    runner, bank = engine.runner, engine.runner.adapters
    spare = bank._host_limit.keywords["promised"] + int(8.5 * size / 0.75 * 2)

    def load(each):
        count = len(bank.digests)
        container(spare - (count + min(count, max_loras)) * size)
        runner.load_adapter(*each)

    *fitting, extra = (adapter(tmp_path / str(i), 256) for i in range(expected + 1))
    for each in fitting:
        load(each)
    with pytest.raises(CommandError, match=REFUSAL):
        load(extra)
    assert bank.digests == [digest for _, digest in fitting]
    runner.unload_adapter(fitting[0].digest)
    load(extra)
    [result] = generate(engine, [extra.applied_to(request([20, 21], 2))])
    assert len(result.token_ids) == 2


def test_a_file_that_does_not_fit_is_never_held(container, tiny_model, tmp_path):
    runner, (folder, _) = make_engine(tiny_model("llama")).runner, adapter(tmp_path / "huge", 1)
    with (folder / "adapter_model.safetensors").open("wb") as file:
        file.truncate(50 * MB)
    container(400 * MB)
    tracemalloc.start()
    try:
        with pytest.raises(CommandError, match="takes 200 MB of host memory"):
            runner.load_adapter(folder, read_digest(folder))
        assert tracemalloc.get_traced_memory()[1] < 10 * MB
    finally:
        tracemalloc.stop()
