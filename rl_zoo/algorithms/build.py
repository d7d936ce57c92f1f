"""From a spec and an env to a model that is ready to learn."""

from functools import partial
from typing import Any

import numpy as np
import stable_baselines3
import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.noise import NormalActionNoise, OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.agents.composite import is_composite
from rl_zoo.algorithms.ppo.model import CORE_OPTIONS, OWN_ARGUMENTS, PPO, core_obstacle
from rl_zoo.algorithms.registry import algorithm_class, check_action_space
from rl_zoo.algorithms.schedules import make_schedule
from rl_zoo.compute.devices import check_device, is_better_on_cpu
from rl_zoo.config.roles import core_only_options
from rl_zoo.config.spec import RunSpec
from rl_zoo.config.values import Decay, thaw
from rl_zoo.errors import InputError, blame


def choose_class(spec: RunSpec) -> tuple[type[BaseAlgorithm], str | None]:
    """The class to train with, and why it is not our core, where `auto` had to give that up."""
    algorithm = algorithm_class(spec.algo)
    if not issubclass(algorithm, PPO):
        if spec.core == "fast":
            raise InputError(f"--core fast: only ppo runs on our core, not {spec.algo}")
        return algorithm, None
    obstacle = core_obstacle(algorithm, thaw(spec.hp.arguments.get("rollout_buffer_class")))
    if obstacle and spec.core == "fast":
        raise InputError(f"--core fast: {obstacle}")
    if algorithm is PPO and (obstacle or spec.core == "sb3"):
        return stable_baselines3.PPO, obstacle
    return algorithm, obstacle


def uses_core(spec: RunSpec) -> bool:
    algorithm, obstacle = choose_class(spec)
    return issubclass(algorithm, PPO) and not obstacle


def check_core_options(spec: RunSpec) -> None:
    """What only our core can do must not be dropped in silence. Turning a shortcut off is harmless anywhere."""
    if not uses_core(spec):
        asked = {
            **{
                f"--{name.replace('_', '-')}": getattr(spec, name)
                not in (getattr(RunSpec, name), 1 if name == "env_groups" else None)
                for name in core_only_options(RunSpec)
            },
            **{name: spec.hp.arguments.get(name, default) != default for name, default in OWN_ARGUMENTS.items()},
        }
        if setting := next(filter(asked.get, asked), None):
            raise InputError(f"{setting} needs our PPO core, but {choose_class(spec)[1] or 'this run uses SB3'}")
    if spec.learner_device:
        check_device(spec.learner_device, "--learner-device")


def build_model(spec: RunSpec, env: VecEnv) -> BaseAlgorithm:
    check_action_space(spec.algo, spec.env, env.action_space)
    if is_composite(env.action_space) and choose_class(spec)[0] is stable_baselines3.PPO:
        raise InputError(f"{spec.env} has Dict or Tuple actions, which need our PPO core, but this run uses SB3")
    hp = spec.hp
    arguments = {
        name: make_schedule(value) if isinstance(value, Decay) else thaw(value) for name, value in hp.arguments.items()
    }
    if hp.noise_type:
        noise = NormalActionNoise if hp.noise_type == "normal" else OrnsteinUhlenbeckActionNoise
        mean = np.zeros(env.action_space.shape or ())
        arguments["action_noise"] = noise(mean, mean + (hp.noise_std or 0))
    with blame(f"cannot build {spec.algo} with {hp.policy} for {spec.env}"):
        algorithm: Any = choose_class(spec)[0]
        if algorithm is stable_baselines3.PPO:
            arguments = {name: value for name, value in arguments.items() if name not in OWN_ARGUMENTS}
        policy = thaw(hp.policy)
        if policy not in algorithm.policy_aliases:  # Stock SB3 does not know our aliases.
            policy = algorithm_class(spec.algo).policy_aliases.get(policy, policy)
        build = partial(algorithm, policy, env, seed=spec.seed, **arguments)
        may_choose = spec.device == "auto" and torch.cuda.is_available() and issubclass(algorithm, OnPolicyAlgorithm)
        model = build(device="cpu" if may_choose else spec.device)
        if may_choose and not is_better_on_cpu(model.policy):
            model = build(device="auto")
    return model.configure(**{name: getattr(spec, name) for name in CORE_OPTIONS}) if isinstance(model, PPO) else model


def check_fits(model: BaseAlgorithm, env: VecEnv) -> None:
    """Shapes must agree. Bounds may differ, as they do when `env_kwargs` change a limit."""
    for what, trained, given in [
        ("observations", model.observation_space, env.observation_space),
        ("actions", model.action_space, env.action_space),
    ]:
        if _form(trained) != _form(given):
            raise InputError(f"the agent has {what} {trained}, but the env has {given}")


def _form(space: spaces.Space) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _form(part) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map(_form, space))
    return space.shape if isinstance(space, spaces.Box) else space
