"""Turns a rollout into gradient steps. Nothing here waits for the device, unless `target_kl` has to."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.policies import ActorCriticPolicy
from torch import Tensor

from rl_zoo.ppo.checks import no_argument_checks
from rl_zoo.ppo.losses import Losses, Objective, Targets, ppo_losses
from rl_zoo.ppo.rollout import Rollout


@dataclass(frozen=True)
class UpdateSettings:
    objective: Objective
    learning_rate: float
    n_epochs: int
    batch_size: int
    max_grad_norm: float
    target_kl: float | None


@dataclass(frozen=True)
class Update:
    """What an update did, still on the device. `losses` has a row per minibatch and a column per field of `Losses`."""

    losses: Tensor
    epochs: int
    last_epoch_start: int
    largest_weight: Tensor

    def summary(self) -> dict[str, float]:
        """As SB3 logs them: means, but the KL of the last epoch and the loss of the last minibatch."""
        columns = dict(zip(Losses._fields, self.losses.cpu().numpy().T, strict=True))
        columns["approx_kl"] = columns["approx_kl"][self.last_epoch_start :]
        columns["loss"] = columns["loss"][-1:]
        return {name: float(column.mean()) for name, column in columns.items()}


class Learner:
    def __init__(self, policy: ActorCriticPolicy) -> None:
        self.policy = policy
        self._parameters = list(policy.parameters())
        _fuse(policy.optimizer, policy.device)

    def update(self, rollout: Rollout, settings: UpdateSettings) -> Update:
        self.policy.set_training_mode(True)
        for group in self.policy.optimizer.param_groups:
            group["lr"] = settings.learning_rate
        uploaded = (_upload(array, rollout.device) for array in (rollout.advantages, rollout.returns))
        targets = torch.stack([rollout.log_probs, rollout.values, *uploaded]).flatten(1)

        history: list[Tensor] = []
        epochs = last_epoch_start = 0
        go_on = True
        with no_argument_checks():
            while go_on and epochs < settings.n_epochs:
                epochs, last_epoch_start = epochs + 1, len(history)
                for rows in _minibatches(rollout, settings.batch_size):
                    losses = self._losses(rollout, rows, Targets(*targets.index_select(1, rows)), settings.objective)
                    with torch.no_grad():
                        history.append(torch.stack(losses))
                    go_on = settings.target_kl is None or not losses.approx_kl > 1.5 * settings.target_kl
                    if not go_on:
                        break
                    self._step(losses.loss, settings.max_grad_norm)
        largest_weight = torch.stack([weight.detach().abs().max() for weight in self._parameters]).max()
        return Update(torch.stack(history), epochs, last_epoch_start, largest_weight)

    def _losses(self, rollout: Rollout, rows: Tensor, targets: Targets, objective: Objective) -> Losses:
        values, log_probs, entropy = self.policy.evaluate_actions(*rollout.gather(rows))
        return ppo_losses(values.flatten(), log_probs, entropy, targets, objective)

    def _step(self, loss: Tensor, max_grad_norm: float) -> None:
        self.policy.optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._parameters, max_grad_norm)
        self.policy.optimizer.step()


def _minibatches(rollout: Rollout, batch_size: int) -> Iterator[Tensor]:
    # SB3 shuffles with NumPy's global generator, numbering samples env by env. Doing the same
    # gives the same minibatches for the same seed.
    envs, steps = np.divmod(np.random.permutation(len(rollout)), rollout.n_steps)
    yield from _upload(steps * rollout.n_envs + envs, rollout.device).split(batch_size)


def _upload(array: np.ndarray, device: torch.device) -> Tensor:
    return torch.from_numpy(array).to(device, non_blocking=True)


def _fuse(optimizer: torch.optim.Optimizer, device: torch.device) -> None:
    """Use Adam's fused kernel, unless the user chose an implementation."""
    if type(optimizer) not in (torch.optim.Adam, torch.optim.AdamW) or device.type not in ("cpu", "cuda"):
        return
    for group in optimizer.param_groups:
        if group["fused"] is None and not (group["foreach"] or group["differentiable"]):
            group["fused"] = True
            for weight in group["params"]:
                # The kernel reads state on the weight's device, and in its memory order, without checking.
                for name, value in optimizer.state.get(weight, {}).items():
                    like = torch.zeros((), device=device) if name == "step" else torch.empty_like(weight)
                    optimizer.state[weight][name] = like.copy_(torch.as_tensor(value))


def portable_optimizer_state(state: dict[str, Any]) -> dict[str, Any]:
    """An optimiser's `state_dict` without our choice of kernel, so that stock SB3 continues it on any device."""
    groups = [group | {"fused": None} if group.get("fused") else group for group in state["param_groups"]]
    return state | {"param_groups": groups}
