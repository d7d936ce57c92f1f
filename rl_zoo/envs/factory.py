"""`make_env` is the one way to build a vector env, for training, evaluation and play.

From the inside out, the layers are:

    the env, from `gym.make`
    Monitor                  sums the raw rewards, and counts the `--metrics`
    the `env_wrapper`s
    WrapperStateKeeper       saves and restores the state of the wrappers inside it, if there are any
    MaskFromInfo             for an agent that needs action masks, if the env has them only in `info`
    EpisodeReporter          reports whole episodes, and ends one that is scored at `MAX_SCORED_STEPS`
    EpisodeRecorder          in training only, so that a resumed run can replay the episode
    LastFrameKeeper          for videos only, which show how each episode ends
    a backend                steps many envs; the native Atari backend stands in for all the layers above
                             its `BatchReporter` passes episodes on to the Monitor files, and refuses NaN
    the `vec_env_wrapper`s
    VecNormalize             with `normalize`
    VecLeanFrameStack        with `frame_stack`
    VecTransposeImage        for images with their channels last

For an algorithm with a replay buffer, `VecNormalize` is the outermost of these. With `--env-groups`, each group has
all the layers, and a `GroupedVecEnv` joins the groups. For a batched env, `batched/building.py` makes the layers.
"""

import math
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec as GymSpec
from stable_baselines3.common.atari_wrappers import AtariWrapper
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from rl_zoo.config.spec import EnvSpec
from rl_zoo.config.values import thaw
from rl_zoo.cpu_count import usable_cores
from rl_zoo.envs.action_masks import MaskLayout, with_mask_method
from rl_zoo.envs.atari_protocol import AtariProtocol, atari_protocol
from rl_zoo.envs.backends.atari_native import NativeAtariEnv
from rl_zoo.envs.backends.atari_per_env import AtariProtocolWrapper, emulator_kwargs
from rl_zoo.envs.backends.fed import FedVecEnv
from rl_zoo.envs.backends.groups import GroupedVecEnv
from rl_zoo.envs.backends.in_process import LeanVecEnv
from rl_zoo.envs.backends.reporting import BatchReporter, ReportingBackend, backends_of, unseen_metrics
from rl_zoo.envs.backends.workers import Division, WorkerVecEnv
from rl_zoo.envs.batched.adapter import array_backend_of
from rl_zoo.envs.batched.building import add_batched_wrappers, is_batched, make_batched_backend, sb3_wrappers_of
from rl_zoo.envs.batched.metrics import BatchedMetrics
from rl_zoo.envs.carried_state import CarriedState
from rl_zoo.envs.catalog import atari_form, find_env
from rl_zoo.envs.env_wrapper_state import WrapperStateKeeper, stateful_wrappers
from rl_zoo.envs.episode_recorder import EpisodeRecorder
from rl_zoo.envs.episodes import EpisodeReporter, TruncationInfo
from rl_zoo.envs.frame_stack import VecLeanFrameStack
from rl_zoo.envs.known_code import is_known_code
from rl_zoo.envs.last_frame import LastFrameKeeper
from rl_zoo.envs.metrics import EpisodeMetrics, MetricsMonitor, UnseenMetrics
from rl_zoo.envs.observation_spaces import check_batchable, check_stackable, normalizer_arguments
from rl_zoo.errors import InputError, blame_settings

# Outside training, an env with no time limit gets this one, so that scoring it comes to an end.
MAX_SCORED_STEPS = 100_000

_ids_made: set[str] = set()


class _InProcessBackend(ReportingBackend, LeanVecEnv):
    pass


class _WorkerBackend(ReportingBackend, WorkerVecEnv):
    pass


class _NativeAtariBackend(ReportingBackend, NativeAtariEnv):
    pass


class _FedBackend(ReportingBackend, FedVecEnv):
    pass


def make_env(spec: EnvSpec, seed: int, n_threads: int = -1, render_mode: str | None = None) -> VecEnv:
    """Build the vector env that `spec` describes. `n_threads` is the number of cores for it; -1 takes them all."""
    if n_threads <= 0:
        n_threads = usable_cores()
    if spec.groups > 1:
        if is_batched(spec):
            raise InputError("--env-groups: a batched env steps all its envs at once")
        return _make_groups(spec, seed, n_threads)
    gym_spec = find_env(spec.id, spec.packages)
    protocol = atari_protocol(spec)
    with blame_settings(f"cannot make {spec.id}"):
        if protocol is not None and protocol.is_native:
            backend = _make_native_atari(protocol, spec, n_threads, render_mode)
        elif is_batched(spec):
            backend = make_batched_backend(spec, gym_spec, render_mode, _max_steps(spec, gym_spec))
        else:
            make_one = partial(_make_single_env, spec, gym_spec, protocol, render_mode)
            backend = _vectorize(make_one, spec, seed, n_threads)
        backend.reporter = BatchReporter(spec.n_envs, role="training" if spec.training else "evaluation")
        _count_metrics(backend, spec)
        if spec.uses_masks:
            backend.mask_layout = MaskLayout(backend.action_space)
        backend.envs_may_rest = not spec.training and is_known_code(spec)
        env = _add_vector_wrappers(backend, spec)
        backend.carried_state = CarriedState(env, backend)
        env.seed(seed)
    _ids_made.add(spec.id)
    return env


def make_single_env(spec: EnvSpec, render_mode: str | None = None) -> gym.Env:
    """Build one env with the layers that lie inside a backend, to be stepped by itself. It must not be batched."""
    gym_spec = find_env(spec.id, spec.packages)
    with blame_settings(f"cannot make {spec.id}"):
        return _make_single_env(spec, gym_spec, atari_protocol(spec), render_mode)


def make_fed_env(spec: EnvSpec, observation_space: gym.Space, action_space: gym.Space) -> VecEnv:
    """Build the layers that lie outside a backend with these spaces, around a `FedVecEnv`."""
    backend = _FedBackend(observation_space, action_space)
    backend.reporter = BatchReporter(1, role="evaluation")
    env = _add_vector_wrappers(backend, spec)
    backend.carried_state = CarriedState(env, backend)
    return env


def has_been_made(env_id: str) -> bool:
    """Whether this process has made an env with this id, so that whatever the id names is known to make envs."""
    return env_id in _ids_made


def _count_metrics(backend: ReportingBackend, spec: EnvSpec) -> None:
    """Have `--metrics` counted for the backends that have no Monitor for each env, and looked for in all."""
    if not spec.metrics:
        return
    unseen = UnseenMetrics(spec.metrics, warns_early=spec.training)
    backend.reporter.unseen_metrics = unseen
    if backend.episode_log is not None:
        backend.episode_log.metrics = BatchedMetrics(spec.metrics, spec.n_envs)
        backend.episode_log.unseen_metrics = unseen
    elif not isinstance(backend, _InProcessBackend | _WorkerBackend):
        backend.reporter.episode_metrics = [EpisodeMetrics(spec.metrics) for _ in range(spec.n_envs)]


def _make_groups(spec: EnvSpec, seed: int, n_threads: int) -> VecEnv:
    """Split the envs into groups of nearly equal size, the larger ones first."""
    smallest_size, n_larger_groups = divmod(spec.n_envs, spec.groups)
    if spec.backend == "workers" and atari_protocol(spec) is None:
        # The groups step at the same time, so they divide the cores beside this process's.
        n_threads = 1 + math.ceil((n_threads - 1) / spec.groups)
    groups: list[VecEnv] = []
    for index in range(spec.groups):
        size = smallest_size + 1 if index < n_larger_groups else smallest_size
        first_index = sum(group.num_envs for group in groups)
        groups.append(make_env(replace(spec, n_envs=size, groups=1), seed + first_index, n_threads))
    env = GroupedVecEnv(groups)
    for backend in backends_of(env):
        backend.reporter.unseen_metrics = unseen_metrics(env)
    env.seed(seed)  # Each env gets the seed that it would have had without groups.
    return env


def _make_native_atari(
    protocol: AtariProtocol, spec: EnvSpec, n_threads: int, render_mode: str | None
) -> ReportingBackend:
    render = render_mode is not None
    return _NativeAtariBackend(protocol, spec.n_envs, n_threads, render=render, may_rest=not spec.training)


def _vectorize(make_one: Callable[[], gym.Env], spec: EnvSpec, seed: int, n_cores: int) -> ReportingBackend:
    """Put `spec.n_envs` envs into the backend that `--vec-env` names. Only training settles `auto` for workers."""
    if spec.backend == "workers":
        division = Division.by_core(spec.n_envs, n_cores)
    elif spec.backend == "subproc":
        division = Division.by_env(spec.n_envs, n_cores)
    else:
        return _InProcessBackend([make_one] * spec.n_envs)
    return _WorkerBackend(partial(_register_and_make, make_one, spec), division, seed)


def _register_and_make(make_one: Callable[[], gym.Env], spec: EnvSpec) -> gym.Env:
    """Make an env in a worker process, which has yet to import the packages that register envs."""
    # An id that the user's script registered stays unknown here. `_gym_make` registers that one from its spec.
    with suppress(InputError):
        find_env(spec.id, spec.packages)
    return make_one()


def _make_single_env(
    spec: EnvSpec, gym_spec: GymSpec, protocol: AtariProtocol | None, render_mode: str | None
) -> gym.Env:
    """Make one env, with all the layers that lie inside the backend."""
    env = _gym_make(spec, gym_spec, protocol, render_mode)
    if TruncationInfo.KEY in spec.monitor_kwargs.get("info_keywords", ()):
        env = TruncationInfo(env)
    make_monitor: Callable[..., Monitor] = partial(MetricsMonitor, metrics=spec.metrics) if spec.metrics else Monitor
    monitor = make_monitor(env, **thaw(spec.monitor_kwargs))
    env = monitor
    for wrapper in spec.wrappers:
        wrapper_class = wrapper.target.load()
        if protocol is not None and wrapper_class is AtariWrapper:
            env = AtariProtocolWrapper(env, protocol, **thaw(wrapper.kwargs))
        else:
            env = wrapper_class(env, **thaw(wrapper.kwargs))
    if spec.backend != "subproc":  # That can pass on any object, which a `vec_env_wrapper` may then convert.
        check_batchable(env.observation_space)
    keeper = None
    if stateful_wrappers(env):
        env = keeper = WrapperStateKeeper(env, is_training=spec.training)
    if spec.uses_masks:
        env = with_mask_method(env)
    env = EpisodeReporter(env, monitor, _max_steps(spec, gym_spec))
    if spec.training:
        env = EpisodeRecorder(env, keeper)
    if render_mode == "rgb_array":
        env = LastFrameKeeper(env)
    return env


def _max_steps(spec: EnvSpec, gym_spec: GymSpec) -> float:
    """The length at which we cut an episode off. The user's own `max_episode_steps` takes its place, even as -1."""
    has_time_limit = (
        gym_spec.max_episode_steps is not None or "max_episode_steps" in spec.kwargs or atari_form(gym_spec) is not None
    )
    return math.inf if spec.training or has_time_limit else MAX_SCORED_STEPS


def _gym_make(spec: EnvSpec, gym_spec: GymSpec, protocol: AtariProtocol | None, render_mode: str | None) -> gym.Env:
    """Call `gym.make` with the user's `env_kwargs`, and with what rendering and Atari add to them."""
    kwargs = thaw(spec.kwargs)
    if render_mode:
        kwargs["render_mode"] = render_mode
    if protocol is not None:
        kwargs = emulator_kwargs(protocol, kwargs)

    # `gym.make` would take the spec itself, but it would treat it as the spec of an env that was already made.
    gym.registry.setdefault(gym_spec.id, gym_spec)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*is out of date")
        return gym.make(gym_spec.id, **kwargs)


def _add_vector_wrappers(backend: VecEnv, spec: EnvSpec) -> VecEnv:
    """Add the layers that lie outside the backend."""
    # `VecNormalize` rewrites the images of a Dict space in place, and that space is the env's own.
    own_space = backend.observation_space
    if spec.frame_stack and not spec.vec_wrappers:
        check_stackable(own_space)
    if isinstance(own_space, gym.spaces.Dict):
        backend.observation_space = gym.spaces.Dict(list(own_space.items()))
    env = add_batched_wrappers(backend, spec) if array_backend_of(backend) else _add_sb3_wrappers(backend, spec)
    backend.observation_space = own_space
    return env


def _add_sb3_wrappers(env: VecEnv, spec: EnvSpec) -> VecEnv:
    for wrapper in sb3_wrappers_of(spec):
        wrapper_class = wrapper.target.load()
        env = wrapper_class(env, **thaw(wrapper.kwargs))
        if isinstance(env, VecNormalize) and not spec.training:  # A subclass of the user's.
            env.training = False

    # A replay buffer stores what `VecNormalize` is given, and normalises it as it is sampled. That has to be of the
    # shape that the policy takes, so frames are stacked and transposed first. A stack of one changes no shape.
    stacks_first = spec.has_replay_buffer and spec.frame_stack is not None and spec.frame_stack > 1
    if spec.frame_stack and stacks_first:
        env = VecLeanFrameStack(env, spec.frame_stack)
    if spec.normalize is not None:
        normalized = _normalize(env, spec)
        # Images that are normalised are no longer bytes, and then SB3 does not transpose them.
        needs_transposing = BaseAlgorithm._wrap_env(normalized) is not normalized
        if spec.has_replay_buffer and needs_transposing:
            normalized = _normalize(BaseAlgorithm._wrap_env(env), spec)
        env = normalized
    if spec.frame_stack and not stacks_first:
        env = VecLeanFrameStack(env, spec.frame_stack)
    # SB3's models put the channels of images first. Doing it here gives evaluation and play the same observations.
    return BaseAlgorithm._wrap_env(env)


def _normalize(env: VecEnv, spec: EnvSpec) -> VecNormalize:
    return VecNormalize(env, **normalizer_arguments(spec, env.observation_space))
