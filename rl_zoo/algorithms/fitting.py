"""Fits a run to its env's spaces: chooses the policy, or refuses them and names the wrapper or setting that helps."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.algorithms.registry import action_spaces_of, algorithm_class, is_built_in, names_that_take, needs_masks
from rl_zoo.config.resolve import with_policy
from rl_zoo.config.spec import Hyperparams, RunSpec
from rl_zoo.config.values import thaw
from rl_zoo.envs.action_masks import MASK_METHOD
from rl_zoo.envs.observation_spaces import FLATTEN, wrapper_for
from rl_zoo.errors import InputError

_TRANSFORM_ACTION = "an env_wrapper such as gymnasium.wrappers.TransformAction"
_SMALLEST_SIDE_FOR_A_CNN = 36  # The Nature CNN's three convolutions leave nothing of a smaller image.


def fitted_to(spec: RunSpec, env: VecEnv) -> RunSpec:
    """Settle `policy: auto`, and refuse an env whose actions or observations the algorithm and policy cannot take."""
    spec = _with_fitting_policy(spec, env.observation_space)
    _check_action_space(spec.algo, spec.env, env.action_space)
    _check_observation_space(spec, env.observation_space)
    _check_action_masks(spec, env)
    _check_goals(spec, env)
    return spec


def _with_fitting_policy(spec: RunSpec, space: spaces.Space) -> RunSpec:
    """Settle `policy: auto` for the observations `space`, which are as the policy gets them."""
    if isinstance(space, spaces.Dict):
        kind = "MultiInput"
    elif is_image_space(space) and min((space.shape or ())[1:]) >= _SMALLEST_SIDE_FOR_A_CNN:
        kind = "Cnn"
    else:
        kind = "Mlp"
    aliases = list(algorithm_class(spec.algo).policy_aliases)
    # Not every algorithm has each kind. The check of the spaces then says what else would help.
    fitting = [alias for alias in aliases if alias.startswith(kind)] or aliases
    return with_policy(spec, fitting[0]) if fitting else spec


def algorithms_that_fit(spec: RunSpec, env: VecEnv, has_masks: bool) -> list[str]:
    """The algorithms that would take `env` with their default policy, whichever `spec` names."""
    bare_hyperparams = Hyperparams(n_timesteps=spec.hp.n_timesteps)
    names = []
    for name in names_that_take(env.action_space):
        candidate = _with_fitting_policy(replace(spec, algo=name, hp=bare_hyperparams), env.observation_space)
        with suppress(InputError):
            _check_action_space(name, spec.env, env.action_space)
            _check_observation_space(candidate, env.observation_space)
            if has_masks or not needs_masks(name):
                names.append(name)
    return names


def _check_action_space(algo: str, env_id: str, space: spaces.Space) -> None:
    """Refuse an action space that the algorithm cannot take, and name those algorithms that can."""
    supported = action_spaces_of(algo)
    if not isinstance(space, supported):
        kinds = ["continuous (Box)" if kind is spaces.Box else kind.__name__ for kind in supported]
        remedy = f"convert them with {_TRANSFORM_ACTION}"
        if isinstance(space, spaces.Box):
            remedy = "add the env_wrapper gymnasium.wrappers.DiscretizeAction"
        others = names_that_take(space)
        if others:
            remedy = f"use one of {', '.join(others)}, or {remedy}"
        raise InputError(f"{algo} needs {' or '.join(kinds)} actions, but {env_id} has {space}; {remedy}")
    if _starts_off_zero(space):
        raise InputError(f"{env_id} has {space}, but SB3's actions start at 0; shift them with {_TRANSFORM_ACTION}")
    if not is_built_in(algo):  # What follows are limits of SB3's policies.
        return
    if isinstance(space, spaces.Box) and not space.is_bounded():
        raise InputError(
            f"{env_id} has the actions {space}, but SB3 needs finite bounds; set them in the env, or with "
            f"{_TRANSFORM_ACTION} (ClipAction removes them, and SB3 clips by itself)"
        )
    if isinstance(space, spaces.MultiDiscrete | spaces.MultiBinary) and len(space.shape) > 1:
        raise InputError(
            f"{env_id} has {type(space).__name__} actions of shape {space.shape}, but SB3 takes only one axis; "
            f"flatten them with {_TRANSFORM_ACTION}"
        )


def _check_observation_space(spec: RunSpec, space: spaces.Space) -> None:
    """Refuse an observation space that the policy cannot take. A user's own algorithm or policy may take any."""
    policy = spec.hp.policy
    if not is_built_in(spec.algo) or not isinstance(policy, str):
        return
    subspaces = space.values() if isinstance(space, spaces.Dict) else [space]
    for subspace in subspaces:
        if not _can_be_encoded(subspace):
            wrapper = wrapper_for(space)
            raise InputError(f"{spec.env} has the observations {subspace}, which SB3 cannot take; add {wrapper}")

    policy_kwargs = spec.hp.arguments.get("policy_kwargs") or {}
    if "features_extractor_class" not in policy_kwargs:
        _check_policy_name(spec, policy, space, policy_kwargs)


def _check_policy_name(spec: RunSpec, policy: str, space: spaces.Space, policy_kwargs: Mapping[str, Any]) -> None:
    """Refuse a policy such as MlpPolicy if its features extractor is made for another kind of observation."""
    mismatch = f"{spec.env} has {type(space).__name__} observations, which {policy} cannot take"
    is_dict = isinstance(space, spaces.Dict)
    takes_dict = policy.startswith("MultiInput")
    if is_dict and not takes_dict:
        aliases = algorithm_class(spec.algo).policy_aliases
        remedies = [f"set policy: {alias}" for alias in aliases if alias.startswith("MultiInput")]
        remedies.append(f"add {FLATTEN}")
        raise InputError(f"{mismatch}; {', or '.join(remedies)}")
    if takes_dict and not is_dict:
        kind = "Cnn" if is_image_space(space) else "Mlp"
        raise InputError(f"{mismatch}; set policy: {policy.replace('MultiInput', kind)}")

    extractor_kwargs = policy_kwargs.get("features_extractor_kwargs") or {}
    is_scaled_already = extractor_kwargs.get("normalized_image") or not policy_kwargs.get("normalize_images", True)
    if policy.startswith("Cnn") and not is_image_space(space, normalized_image=is_scaled_already):
        raise InputError(
            f"{policy} needs images of uint8 from 0 to 255 with three axes, but {spec.env} has {space}; "
            f"set policy: {policy.replace('Cnn', 'Mlp')}, or normalize_images: false in policy_kwargs if scaled"
        )


def _check_action_masks(spec: RunSpec, env: VecEnv) -> None:
    """This is for a vector env whose single envs we did not make. Of those that we did, a step has shown it."""
    if needs_masks(spec.algo) and not env.has_attr(MASK_METHOD):
        raise InputError(f"{spec.algo} needs action masks, but {spec.env} has no method {MASK_METHOD}")


def _check_goals(spec: RunSpec, env: VecEnv) -> None:
    """HER would miss these only at its first update. A subclass of its buffer may do without them."""
    if thaw(spec.hp.arguments.get("replay_buffer_class")) is not HerReplayBuffer:
        return
    space = env.observation_space
    if not isinstance(space, spaces.Dict) or not {"achieved_goal", "desired_goal"} <= space.keys():
        raise InputError(f"HER needs Dict observations with achieved_goal and desired_goal, but {spec.env} has {space}")
    if not env.has_attr("compute_reward"):
        raise InputError(f"HER needs the method compute_reward(achieved_goal, desired_goal, info); {spec.env} has none")


def _can_be_encoded(space: spaces.Space) -> bool:
    """Whether SB3 can turn observations of `space` into a network's input. Discrete ones become one-hot vectors."""
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return len(space.shape or ()) <= 1 and not _starts_off_zero(space)
    return isinstance(space, spaces.Box | spaces.MultiBinary)


def _starts_off_zero(space: spaces.Space) -> bool:
    return isinstance(space, spaces.Discrete | spaces.MultiDiscrete) and bool(np.any(space.start))
