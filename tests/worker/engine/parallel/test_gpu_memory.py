"""`--mem-fraction` and `radixq check` allow for NCCL's memory, which PyTorch does not count."""

import pytest
import torch

from radixq_shared.settings import WorkerSettings
from radixq_worker.engine.startup.estimate import estimate
from radixq_worker.engine.startup.memory import available_bytes
from radixq_worker.models.loading.model_config import ModelConfig

GIB = 1 << 30


@pytest.mark.parametrize(("ranks", "free", "expected"), [(1, 68, 29), (2, 68, 28), (2, 20, 20)])
def test_a_rank_keeps_nccl_within_its_fraction(monkeypatch, ranks, free, expected):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free * GIB, 80 * GIB))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda _: 10 * GIB)
    assert available_bytes(torch.device("cuda"), 0.5, ranks) == expected * GIB


def test_the_estimate_allows_for_nccl(tiny_model):
    config = ModelConfig.read(tiny_model("llama"))
    one, two = (
        estimate(config, WorkerSettings(device="cuda", tensor_parallel_size=n)) for n in (1, 2)
    )
    assert two.other_bytes - one.other_bytes == GIB
