"""Checking and using devices that this machine does not have, with torch's answers mocked."""

import numpy as np
import pytest
import torch

from rl_zoo.compute.batches import to_device
from rl_zoo.workflows.launching.distributed import gradient_backend


@pytest.fixture
def old_driver(monkeypatch):
    """torch counts GPUs through NVML, which works even if the driver is too old to run anything."""
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)


@pytest.mark.parametrize("flags", ["--device cuda", "--loop sebulba --learner-device cuda:0"])
def test_a_gpu_with_too_old_a_driver_is_refused(flags, old_driver, refused):
    assert "NVIDIA driver" in refused(f"train -n 1 {flags}")


def test_auto_says_why_it_takes_the_cpu(old_driver, zoo):
    outcome = zoo("train -n 1 --eval-freq -1 hp.n_epochs=1")
    assert "Training on the CPU: there is a GPU, but its NVIDIA driver" in outcome.out


def test_a_copy_to_a_device_other_than_cuda_is_waited_for(monkeypatch):
    """On Apple's GPUs, a copy that is not waited for may read memory that has been freed."""
    calls = []
    monkeypatch.setattr(torch.Tensor, "to", lambda tensor, device, non_blocking=False: calls.append(non_blocking))
    to_device(np.zeros(3), torch.device("mps"))
    assert calls == [False]


@pytest.mark.parametrize(
    ("device", "n_gpus", "n_local_ranks", "uses_nccl"),
    [
        ("auto", 4, 4, True),
        ("cuda", 4, 2, True),
        ("cuda", 1, 2, False),
        ("cuda:1", 4, 2, False),
        ("cuda:1", 4, 1, True),
        ("cpu", 4, 2, False),
        ("auto", 0, 1, False),
    ],
)
def test_nccl_is_used_only_where_each_rank_has_a_gpu_of_its_own(device, n_gpus, n_local_ranks, uses_nccl):
    assert ("nccl" in gradient_backend(device, n_gpus, n_local_ranks)) == uses_nccl
