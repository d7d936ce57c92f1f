"""What the faster backends need to know of torch's optimisers.

The torch optimiser always owns the moments and the step count, so that saved files are SB3's. A kernel or a graph
takes its steps for it, which it can do only for the plain update rules below.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import torch
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
from torch import Tensor
from torch.optim import Optimizer

# Each of these, where it is switched on, makes an optimiser follow another rule than its plain one.
_RULE_CHANGING_OPTIONS = ("weight_decay", "amsgrad", "momentum", "centered", "maximize", "differentiable")


class PlainOptimizer(ABC):
    """A view of a torch optimiser that has one parameter group and follows a rule that we can reproduce."""

    # The keys of a weight's state that hold its running averages.
    moment_names: ClassVar[tuple[str, ...]]

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer

    @property
    def group(self) -> dict[str, Any]:
        """The weights, under "params", and the hyperparameters, such as "lr"."""
        return self.optimizer.param_groups[0]

    def state_of(self, weight: Tensor) -> dict[str, Any]:
        """The state of `weight`. Before the first step, it is made as the optimiser itself would make it."""
        state = self.optimizer.state[weight]
        if not state:
            state.update(self._initial_state(weight))
        return state

    def steps_taken(self) -> int:
        """How often the first weight has been stepped."""
        return int(self.state_of(self.group["params"][0])["step"])

    def has_stepped_all_alike(self) -> bool:
        """Whether `steps_taken` holds for every weight. It does not if a layer was frozen for a while."""
        states = [self.optimizer.state.get(weight, {}) for weight in self.group["params"]]
        return len({int(state.get("step", 0)) for state in states}) == 1

    def count_steps(self, count: int) -> None:
        """Note that `count` steps were taken in the optimiser's stead, on the weights that have a gradient."""
        states = [self.state_of(weight) for weight in self.weights_with_gradients()]
        if isinstance(states[0]["step"], Tensor):
            # As a plain number, the count would be turned into a tensor once for each weight.
            torch._foreach_add_([state["step"] for state in states], torch.scalar_tensor(count), alpha=1)
            return
        for state in states:
            state["step"] += count

    def weights_with_gradients(self) -> list[Tensor]:
        """The weights that a step would change. A frozen or unused weight has no gradient."""
        return [weight for weight in self.group["params"] if weight.grad is not None]

    @property
    def can_be_recorded(self) -> bool:
        """Whether `recordable_step` may be put in a CUDA graph."""
        return True

    @abstractmethod
    def recordable_step(self, learning_rate: Tensor) -> None:
        """Take a step that reads the rate from the device and never waits for it."""

    @abstractmethod
    def after_recorded_step(self) -> None:
        """Do the part of a step that a graph cannot."""

    @abstractmethod
    def recorded_state(self) -> list[Tensor]:
        """The tensors of the optimiser's state that `recordable_step` writes."""

    @abstractmethod
    def _initial_state(self, weight: Tensor) -> dict[str, Any]: ...


class PlainAdam(PlainOptimizer):
    """Adam (Kingma and Ba, 2015, https://arxiv.org/abs/1412.6980)."""

    moment_names = ("exp_avg", "exp_avg_sq")

    @property
    def can_be_recorded(self) -> bool:
        """Only the fused implementation counts its steps on the device."""
        return bool(self.group["fused"])

    def recordable_step(self, learning_rate: Tensor) -> None:
        # A graph keeps the address of the rate's tensor, so later replays see whatever is written there. The two values
        # are set only for the length of the call, since stock SB3 could not go on from them.
        # torch warns of a step that is capturable outside a capture, and refuses the reverse.
        is_captured = learning_rate.is_cuda and torch.cuda.is_current_stream_capturing()
        for_recording = {"lr": learning_rate, "capturable": is_captured}
        usual = {name: self.group[name] for name in for_recording}
        self.group.update(for_recording)
        try:
            self.optimizer.step()
        finally:
            self.group.update(usual)

    def after_recorded_step(self) -> None:
        """The graph has done it all, the count of steps included."""

    def recorded_state(self) -> list[Tensor]:
        return [tensor for weight in self.weights_with_gradients() for tensor in self.state_of(weight).values()]

    def _initial_state(self, weight: Tensor) -> dict[str, Any]:
        return {
            "step": weight.new_zeros(()),
            "exp_avg": torch.zeros_like(weight),
            "exp_avg_sq": torch.zeros_like(weight),
        }


class PlainRmsProp(PlainOptimizer):
    """RMSprop, as torch has it or as TensorFlow 1 had it, which is SB3's `RMSpropTFLike`.

    Both keep v = alpha v + (1 - alpha) g^2. torch starts v at 0 and steps by lr g / (sqrt(v) + eps).
    TensorFlow starts v at 1 and steps by lr g / sqrt(v + eps).
    """

    moment_names = ("square_avg",)

    @property
    def is_tf_like(self) -> bool:
        return isinstance(self.optimizer, RMSpropTFLike)

    @torch.no_grad()
    def recordable_step(self, learning_rate: Tensor) -> None:
        # Written out, since `RMSpropTFLike.step` would read the rate back to the host.
        alpha = self.group["alpha"]
        eps = self.group["eps"]
        weights = self.weights_with_gradients()
        grads = [weight.grad for weight in weights if weight.grad is not None]
        square_averages = self.recorded_state()

        torch._foreach_mul_(square_averages, alpha)
        torch._foreach_addcmul_(square_averages, grads, grads, value=1 - alpha)
        if self.is_tf_like:
            denominators = torch._foreach_sqrt(torch._foreach_add(square_averages, eps))
        else:
            denominators = torch._foreach_add(torch._foreach_sqrt(square_averages), eps)
        changes = torch._foreach_mul(torch._foreach_div(grads, denominators), learning_rate)
        torch._foreach_sub_(weights, changes)

    def after_recorded_step(self) -> None:
        """The count of steps is on the host. The rule does not use it, but saved files have it."""
        self.count_steps(1)

    def recorded_state(self) -> list[Tensor]:
        return [self.state_of(weight)["square_avg"] for weight in self.weights_with_gradients()]

    def _initial_state(self, weight: Tensor) -> dict[str, Any]:
        if self.is_tf_like:
            return {"step": 0, "square_avg": torch.ones_like(weight)}
        step_device = weight.device if self.group["capturable"] else "cpu"
        return {"step": torch.zeros((), device=step_device), "square_avg": torch.zeros_like(weight)}


_PLAIN_VIEWS: dict[type[Optimizer], type[PlainOptimizer]] = {
    torch.optim.Adam: PlainAdam,
    torch.optim.RMSprop: PlainRmsProp,
    RMSpropTFLike: PlainRmsProp,
}


def as_plain(optimizer: Optimizer) -> PlainOptimizer | None:
    """The view of `optimizer`, or None if only its own `step` can be trusted. A subclass may do anything."""
    if type(optimizer) not in _PLAIN_VIEWS or len(optimizer.param_groups) != 1:
        return None
    if any(map(optimizer.param_groups[0].get, _RULE_CHANGING_OPTIONS)):
        return None
    return _PLAIN_VIEWS[type(optimizer)](optimizer)


def set_learning_rate(optimizer: Optimizer, learning_rate: float) -> None:
    """Set the rate of every parameter group, as SB3 does before each update."""
    for group in optimizer.param_groups:
        group["lr"] = learning_rate


def fuse_adam(optimizer: Optimizer, device: torch.device) -> None:
    """Switch an Adam to its fused implementation, unless the user chose one. Other optimisers are left alone."""
    if type(optimizer) not in (torch.optim.Adam, torch.optim.AdamW) or device.type not in ("cpu", "cuda"):
        return
    for group in optimizer.param_groups:
        user_chose = group["fused"] is not None or group["foreach"] or group["differentiable"]
        if user_chose:
            continue
        group["fused"] = True
        for weight in group["params"]:
            _lay_out_like(weight, optimizer.state.get(weight, {}))


def _lay_out_like(weight: Tensor, state: dict[str, Any]) -> None:
    """Fused Adam takes it for granted that state is on the weight's device and in the weight's memory order."""
    for name, value in state.items():
        storage = torch.zeros((), device=weight.device) if name == "step" else torch.empty_like(weight)
        state[name] = storage.copy_(torch.as_tensor(value))


def portable_optimizer_state(state_dict: dict[str, Any]) -> dict[str, Any]:
    """An optimiser's `state_dict` without our choice of fused Adam, so that stock SB3 continues it on any device."""
    groups = []
    for group in state_dict["param_groups"]:
        if group.get("fused"):
            group = group | {"fused": None, "capturable": False, "lr": float(group["lr"])}
        groups.append(group)
    return state_dict | {"param_groups": groups}
