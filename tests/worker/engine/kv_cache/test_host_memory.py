"""How much memory the host tier takes."""

from types import SimpleNamespace

import pytest

from radixq_shared.errors import CommandError
from radixq_worker import machine
from radixq_worker.engine.startup import host_memory
from radixq_worker.engine.startup.host_memory import GB, default_bytes
from tests.support.engines import make_engine


@pytest.mark.parametrize(
    ("available", "gpus", "own_gpus", "limit", "mem_fraction", "expected"),
    [
        (2000, 8, 8, None, 1, 16),
        (256, 8, 1, None, 1, 6),  # in a container without a limit, beside seven more
        (2000, 8, 1, ("memory.max", 24), 1, 4),
        (2000, 8, 2, ("memory/memory.limit_in_bytes", 48), 1, 4),
        (2000, 8, 1, ("memory.max", 10), 1, 0),
        (64, 1, 1, None, 0.5, 6),
    ],
)
def test_the_default_leaves_room_for_other_workers_and_keeps_within_a_container(
    tmp_path, monkeypatch, available, gpus, own_gpus, limit, mem_fraction, expected
):
    for name in ("CGROUP", "DEVICES", "GPU_DRIVER"):
        monkeypatch.setattr(machine, name, tmp_path)
    names = [*(f"0000:0{i}:00.0" for i in range(gpus)), *(f"nvidia{i}" for i in range(own_gpus))]
    for name in (*names, "nvidiactl", "memory"):
        (tmp_path / name).mkdir()
    if limit:
        (tmp_path / limit[0]).write_text(f"{limit[1] * GB}\n")
    memory = SimpleNamespace(available=available * GB)
    monkeypatch.setattr(machine.psutil, "virtual_memory", lambda: memory)
    assert default_bytes(mem_fraction) == expected * GB


@pytest.mark.parametrize(
    ("membership", "file"),
    [
        ("0::/slurm/job_7/step_0\n", "slurm/job_7/memory.max"),
        (
            "5:cpu,cpuacct:/\n4:memory:/slurm/job_7\n0::/\n",
            "memory/slurm/job_7/memory.limit_in_bytes",
        ),
    ],
)
def test_the_default_keeps_within_a_cgroup_below_the_root(tmp_path, monkeypatch, membership, file):
    for name in ("CGROUP", "DEVICES", "GPU_DRIVER"):
        monkeypatch.setattr(machine, name, tmp_path)
    monkeypatch.setattr(machine, "MEMBERSHIP", tmp_path / "membership")
    machine.MEMBERSHIP.write_text(membership)
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(f"{16 * GB}\n")
    memory = SimpleNamespace(available=2000 * GB)
    monkeypatch.setattr(machine.psutil, "virtual_memory", lambda: memory)
    assert default_bytes(mem_fraction=1) == 2 * GB


def test_a_cpu_has_no_tier_unless_it_is_given_a_size(tiny_model):
    assert make_engine(tiny_model("llama"), host_cache_gb=None).host_tier is None
    assert make_engine(tiny_model("llama"), host_cache_gb=0.001).capacity.host_tokens == 976


@pytest.mark.parametrize(("size", "message"), [(1e6, "is available"), (1e-7, "at least 0.001")])
def test_an_impossible_size_is_refused(tiny_model, size, message):
    with pytest.raises(CommandError, match=message):
        make_engine(tiny_model("llama"), host_cache_gb=size)


def test_a_failure_to_pin_stops_a_worker_only_if_it_was_given_the_size(tiny_model, monkeypatch):
    def refuse(*_):
        raise RuntimeError("out of memory")

    monkeypatch.setattr(host_memory, "_chosen_bytes", lambda *_: 10**6)
    monkeypatch.setattr(host_memory, "_allocate", refuse)
    assert make_engine(tiny_model("llama"), host_cache_gb=None).host_tier is None
    with pytest.raises(CommandError, match="Lower --host-cache-gb"):
        make_engine(tiny_model("llama"), host_cache_gb=1)
