"""From a spec and an env to a model that is ready to learn."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.noise import ActionNoise, NormalActionNoise, OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.agents.composite import is_composite
from rl_zoo.algorithms.choosing import choose_core
from rl_zoo.algorithms.core import Core, CoreOptions
from rl_zoo.algorithms.fast_model import FastModel
from rl_zoo.algorithms.registry import algorithm_class
from rl_zoo.algorithms.sb3_core import AnnouncesRounds, Sb3Core, announcing_rounds
from rl_zoo.algorithms.schedules import make_schedule
from rl_zoo.compute.devices import is_better_on_cpu
from rl_zoo.compute.process_group import SINGLE_PROCESS, ProcessGroup
from rl_zoo.config.spec import Hyperparams, RunSpec
from rl_zoo.config.values import Decay, thaw
from rl_zoo.envs.batched.adapter import array_backend_of
from rl_zoo.errors import InputError, blame_settings


def build_model(spec: RunSpec, env: VecEnv, ranks: ProcessGroup = SINGLE_PROCESS) -> BaseAlgorithm:
    """Build the model that `spec` describes, with its core configured. `spec` has been fitted to `env`."""
    choice = choose_core(spec)
    arguments = _constructor_arguments(spec.hp, env.action_space)
    registered = algorithm_class(spec.algo)
    if issubclass(registered, FastModel) and choice.algorithm is registered._stock_class:
        if is_composite(env.action_space):
            raise InputError(f"{spec.env} has Dict or Tuple actions, which need our core, but this run uses SB3")
        # `check_core_options` has seen to it that these are at their defaults.
        for name in registered._core_only_arguments():
            arguments.pop(name, None)

    algorithm = choice.algorithm if choice.core == "fast" else announcing_rounds(choice.algorithm)
    with blame_settings(f"cannot build {spec.algo} with {spec.hp.policy} for {spec.env}"):
        policy: str | type[BasePolicy] = thaw(spec.hp.policy)
        if isinstance(policy, str) and policy not in algorithm.policy_aliases:
            policy = registered.policy_aliases[policy]  # Stock SB3 does not know our aliases, such as ImpalaPolicy.
        construct = partial(algorithm, policy, env, seed=spec.seed, **arguments)
        backend = array_backend_of(env)
        if spec.device == "auto" and backend and backend.tensor_device and backend.tensor_device.type != "cpu":
            # However small, a policy is fastest beside its env.
            spec = replace(spec, device=str(backend.tensor_device))
        model = _build_on_device(construct, spec, is_on_policy=issubclass(algorithm, OnPolicyAlgorithm))
    core_of(model).configure(CoreOptions.of(spec), ranks)
    return model


def core_of(model: BaseAlgorithm) -> Core:
    """The core that answers for `model`, whether that was built here, by a script or from a file."""
    if isinstance(model, AnnouncesRounds):
        return model._adapter
    if isinstance(model, FastModel):
        return model._core
    return Sb3Core(model)


def check_fits(model: BaseAlgorithm, env: VecEnv) -> None:
    """Refuse an env whose shapes are not the model's. Bounds may differ, as when `env_kwargs` change a limit."""
    if _structure(model.observation_space) != _structure(env.observation_space):
        raise InputError(
            f"the agent has observations {model.observation_space}, but the env has {env.observation_space}"
        )
    if _structure(model.action_space) != _structure(env.action_space):
        raise InputError(f"the agent has actions {model.action_space}, but the env has {env.action_space}")


def _constructor_arguments(hp: Hyperparams, action_space: spaces.Space) -> dict[str, Any]:
    """The hyperparameters as SB3's constructors take them. `learning_rate: lin_0.001` becomes a function here."""
    arguments = {}
    for name, value in hp.arguments.items():
        arguments[name] = make_schedule(value) if isinstance(value, Decay) else thaw(value)
    if hp.noise_type:
        arguments["action_noise"] = _action_noise(hp, action_space)
    return arguments


def _action_noise(hp: Hyperparams, action_space: spaces.Space) -> ActionNoise:
    mean = np.zeros(action_space.shape or ())
    sigma = np.full_like(mean, hp.noise_std or 0)
    if hp.noise_type == "normal":
        return NormalActionNoise(mean, sigma)
    return OrnsteinUhlenbeckActionNoise(mean, sigma)


def _build_on_device(construct: Callable[..., BaseAlgorithm], spec: RunSpec, is_on_policy: bool) -> BaseAlgorithm:
    """With `auto`, an on-policy model stays on the CPU if it is a small MLP, which is known only once it is built."""
    device = spec.device
    if device == "auto" and spec.algo == "ars":  # It computes no gradient, and acts on one observation at a time.
        device = "cpu"
    if device == "auto" and is_on_policy and torch.cuda.is_available():
        model = construct(device="cpu")
        if is_better_on_cpu(model.policy):
            return model
    return construct(device=device)


def _structure(space: spaces.Space) -> object:
    """What has to be equal in two spaces for one network to serve both."""
    if isinstance(space, spaces.Dict):
        return {key: _structure(subspace) for key, subspace in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_structure(subspace) for subspace in space)
    if isinstance(space, spaces.Box):
        return space.shape
    return space
