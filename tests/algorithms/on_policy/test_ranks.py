"""Two real ranks against one process on the same data, with each backend."""

import pytest
from processes import ending, two_ranks

COMPARE = """
import os, sys, warnings
from dataclasses import replace
import numpy as np, torch, toys
from replayed_graphs import record_on_cpu
from rigs import *
from rl_zoo.compute.distribution_checks import no_distribution_checks
from rl_zoo.compute.process_group import ProcessGroup

warnings.filterwarnings("error", ".*eagerly")
torch.distributed.init_process_group("gloo")
ranks = ProcessGroup(int(os.environ["RANK"]), 2)

model = model_for(noise_env({observations!r}, "box", 4), {policy!r})
whole = collect(model)
half = Rollout(model.policy, n_steps=8, n_envs=2)
envs = slice(2 * ranks.rank, 2 * ranks.rank + 2)
for name in ("observations", "actions", "log_probs", "values", "advantages", "returns"):
    getattr(half, name)[:] = getattr(whole, name)[:, envs]
shake(model.policy, by=0.02)
# Unshuffled, a minibatch is the same few steps of all envs, however those are divided.
Learner._shuffled_rows = lambda self: np.arange(len(self.rollout))

for max_kl in (None, 0.003):
    settings = replace(SETTINGS, batch_size=12, n_epochs=10, max_kl=max_kl, learning_rate={learning_rate})
    with no_distribution_checks():
        together = updated({backend}, model.policy, half, settings, ranks=ranks)
    assert_close(together, updated(on_torch, model.policy, whole, settings), {tolerance})
    stopped_early = len(together["losses"][0]) < 30
    assert stopped_early == bool(max_kl)
torch.distributed.destroy_process_group()
sys.exit()
"""
MLP = {"policy": "MlpPolicy", "observations": "box", "learning_rate": 1e-3, "tolerance": 1e-3}
CNN = {"policy": "CnnPolicy", "observations": "image", "learning_rate": 1e-4, "tolerance": 2e-2}


@pytest.mark.parametrize(
    ("backend", "network"),
    [("on_torch", MLP), ("on_kernels()", MLP), ("on_graphs(record_on_cpu)", MLP), ("on_kernels()", CNN)],
    ids=["torch", "kernels", "graphs", "cnn kernels"],
)
def test_two_ranks_take_the_steps_of_one_process(backend, network):
    with two_ranks("", prelude=COMPARE.format(backend=backend, **network)) as ranks:
        for rank in ranks:
            ending(rank, status=0)
