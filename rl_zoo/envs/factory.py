"""The one way to build an env, for training, evaluation and play."""

import warnings
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec as GymSpec
from stable_baselines3.common.atari_wrappers import AtariWrapper
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from rl_zoo.config.spec import EnvSpec
from rl_zoo.config.values import thaw
from rl_zoo.cpu_count import usable_cores
from rl_zoo.envs.atari_protocol import AtariProtocol, atari_protocol
from rl_zoo.envs.backends.atari_native import NativeAtariEnv
from rl_zoo.envs.backends.atari_per_env import AtariGame, emulator_kwargs
from rl_zoo.envs.backends.groups import GroupedVecEnv
from rl_zoo.envs.backends.in_process import LeanVecEnv
from rl_zoo.envs.backends.workers import WorkerVecEnv
from rl_zoo.envs.catalog import atari_form, find_env
from rl_zoo.envs.episode_recorder import EpisodeRecorder
from rl_zoo.envs.episodes import EpisodeReport, VecEpisodeReporter
from rl_zoo.envs.frame_stack import VecLeanFrameStack
from rl_zoo.errors import InputError, blame

# So that scoring ends on an env with no time limit of its own.
MAX_SCORED_STEPS = 100_000


def make_env(spec: EnvSpec, seed: int, n_threads: int = -1, render_mode: str | None = None) -> VecEnv:
    """Env, Monitor, `env_wrapper`, vector env, `vec_env_wrapper`, normalisation, frame stack, transposition."""
    if spec.groups > 1:
        sizes = [len(range(index, spec.n_envs, spec.groups)) for index in range(spec.groups)]
        grouped = GroupedVecEnv([make_env(replace(spec, n_envs=size, groups=1), seed, n_threads) for size in sizes])
        grouped.seed(seed)
        return grouped
    gym_spec = find_env(spec.id, spec.packages)
    protocol = atari_protocol(spec)
    with blame(f"cannot make {spec.id}"):
        env: VecEnv
        if protocol and not protocol.per_env_because:
            env = NativeAtariEnv(
                protocol, spec.n_envs, n_threads if n_threads > 0 else usable_cores(), render_mode is not None
            )
        else:
            env = _vectorise(partial(_make_one, spec, gym_spec, protocol, render_mode), spec)
        env = VecEpisodeReporter(env, "training" if spec.training else "evaluation")
        for wrapper in spec.vec_wrappers:
            env = wrapper.target.load()(env, **thaw(wrapper.kwargs))
        if spec.normalize is not None:
            frozen = {} if spec.training else {"training": False, "norm_reward": False}
            env = VecNormalize(env, **thaw(spec.normalize) | frozen)
        if spec.frame_stack:
            env = VecLeanFrameStack(env, spec.frame_stack)
        # What SB3 would add itself: images go channels first.
        env = BaseAlgorithm._wrap_env(env)
        env.seed(seed)
        return env


def _vectorise(make: Any, spec: EnvSpec) -> VecEnv:
    if spec.backend == "dummy":
        return LeanVecEnv([make] * spec.n_envs)
    try:
        return WorkerVecEnv([partial(_registered, make, spec)] * spec.n_envs)
    except (EOFError, ConnectionError):
        make().close()  # The worker took its error with it; meet it again here.
        raise


def _registered(make: Any, spec: EnvSpec) -> gym.Env:
    with suppress(InputError):  # An id registered by a script is unknown here, but its spec came along.
        find_env(spec.id, spec.packages)
    return make()


def _make_one(spec: EnvSpec, gym_spec: GymSpec, protocol: AtariProtocol | None, render_mode: str | None) -> gym.Env:
    kwargs = thaw(spec.kwargs)
    if render_mode:
        kwargs["render_mode"] = render_mode
    if protocol:
        kwargs = emulator_kwargs(protocol, kwargs)
    elif not spec.training and gym_spec.max_episode_steps is None and not atari_form(gym_spec):
        kwargs.setdefault("max_episode_steps", MAX_SCORED_STEPS)
    # Given a spec instead of an id, `gym.make` treats it as that of an env already made.
    gym.registry.setdefault(gym_spec.id, gym_spec)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*is out of date")
        env = gym.make(gym_spec.id, **kwargs)
    env = monitor = Monitor(env, **thaw(spec.monitor_kwargs))
    for wrapper in spec.wrappers:
        wrap = wrapper.target.load()
        if protocol and wrap is AtariWrapper:
            wrap = partial(AtariGame, protocol=protocol)
        env = wrap(env, **thaw(wrapper.kwargs))
    env = EpisodeReport(env, monitor)
    return EpisodeRecorder(env) if spec.training else env
