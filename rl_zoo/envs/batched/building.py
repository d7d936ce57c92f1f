"""Decides whether an env is made in its batched form, and builds the backend and the wrappers for that form."""

import math

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec as GymSpec
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.config.metrics import SUCCESS_KEY
from rl_zoo.config.spec import EnvSpec
from rl_zoo.config.values import Component, thaw
from rl_zoo.envs.action_masks import MASKABLE_SPACES, MaskError, MaskLayout
from rl_zoo.envs.backends.reporting import ReportingBackend
from rl_zoo.envs.batched.adapter import BatchedVecEnv, PlainBatchedVecEnv
from rl_zoo.envs.batched.given import GivenVecEnv, given_env
from rl_zoo.envs.batched.interface import autoreset_mode_of, check_reset, check_step, name_of
from rl_zoo.envs.batched.wrappers import BatchedFrameStack, BatchedNormalize, with_channels_first
from rl_zoo.envs.catalog import atari_form, find_env
from rl_zoo.envs.observation_spaces import normalizer_arguments
from rl_zoo.errors import InputError

# Gymnasium's wrappers whose work a setting does, which also saves their state with the agent.
_SETTING_FOR_WRAPPER = {
    "NormalizeObservation": "normalize",
    "NormalizeReward": "normalize",
    "FrameStackObservation": "frame_stack",
    "TimeLimit": "max_episode_steps in env_kwargs",
}


class _GivenBackend(ReportingBackend, GivenVecEnv):
    pass


def needs_batched_form(spec: EnvSpec) -> bool:
    """Whether the env cannot be made one by one, as it has no other form, or is wrapped in its batched one."""
    return find_env(spec.id, spec.packages).entry_point is None or any(map(_is_gymnasiums, spec.vec_wrappers))


def is_batched(spec: EnvSpec) -> bool:
    """Whether `spec` is made in its batched form. Atari games have a batched backend of their own."""
    if atari_form(find_env(spec.id, spec.packages)):
        return False
    return spec.backend == "native" or needs_batched_form(spec)


def sb3_wrappers_of(spec: EnvSpec) -> tuple[Component, ...]:
    """The `vec_env_wrapper`s that go around the backend. Gymnasium's go inside it."""
    if not is_batched(spec):
        return spec.vec_wrappers
    return tuple(wrapper for wrapper in spec.vec_wrappers if not _is_gymnasiums(wrapper))


def make_batched_backend(
    spec: EnvSpec, gym_spec: GymSpec, render_mode: str | None, max_steps: float
) -> ReportingBackend:
    """Make the env's batched form, with Gymnasium's wrappers, in the leanest adapter that its user can take."""
    _check_settings(spec, gym_spec)
    given = given_env(gym_spec, spec.n_envs)
    env = _make_vec(spec, gym_spec, render_mode) if given is None else given
    if isinstance(env, VecEnv):
        if any(map(_is_gymnasiums, spec.vec_wrappers)):
            raise InputError("it is an SB3 VecEnv, which Gymnasium's vector wrappers cannot wrap")
        return _GivenBackend(env)
    try:
        for wrapper in filter(_is_gymnasiums, spec.vec_wrappers):
            env = wrapper.target.load()(env, **thaw(wrapper.kwargs))
        backend = _adapt(env, spec, max_steps)
    except Exception:
        if given is None:
            env.close()
        raise
    backend.closes_env = given is None
    backend.episode_log.info_keys = list(dict.fromkeys([*spec.monitor_kwargs.get("info_keywords", ()), SUCCESS_KEY]))
    return backend


def add_batched_wrappers(env: VecEnv, spec: EnvSpec) -> VecEnv:
    """Add the layers that lie outside a backend whose infos stay arrays."""
    if spec.normalize is not None:
        env = BatchedNormalize(env, **normalizer_arguments(spec, env.observation_space))
    if spec.frame_stack:
        env = BatchedFrameStack(env, spec.frame_stack)
    return with_channels_first(env)


def check_batched_env(backend: BatchedVecEnv, seed: int) -> bool:
    """Refuse an env whose reset or step is not as Gymnasium defines them. Return whether it gives action masks.

    The env itself is tried, since a copy of this process could not use a GPU. Training starts from a seeded reset.
    """
    env = backend.vector_env
    observations, info = check_reset(env, seed)
    backend.note_device(observations)
    backend.masks.note(info)
    masks = None
    if isinstance(backend.action_space, MASKABLE_SPACES):
        try:
            masks = backend.masks.read()
        except MaskError as error:
            if backend.mask_layout:
                raise InputError(f"{name_of(env)}: {error}") from error

    action_space = batch_space(backend.action_space, env.num_envs)
    action_space.seed(seed)
    actions = action_space.sample()
    if masks is not None:
        layout = MaskLayout(backend.action_space)
        actions[:] = [layout.sample(mask, action_space.np_random) for mask in masks]
    check_step(env, backend.to_env(actions))
    return masks is not None


def as_plain_vec_env(env: VectorEnv, user: str, max_steps: float = math.inf) -> PlainBatchedVecEnv:
    """`env` for `user`, which names an algorithm or a wrapper that takes each step for a transition."""
    if autoreset_mode_of(env) is AutoresetMode.NEXT_STEP:
        raise InputError(
            f"{name_of(env)} resets on the step after an episode's last, which {user} would take for a transition; "
            "use ppo or a2c on our core with only Gymnasium's vector wrappers, or an env with same-step autoreset"
        )
    return PlainBatchedVecEnv(env, max_steps)


def _adapt(env: VectorEnv, spec: EnvSpec, max_steps: float) -> BatchedVecEnv:
    sb3_wrappers = sb3_wrappers_of(spec)
    if sb3_wrappers:
        return as_plain_vec_env(env, f"the vec_env_wrapper {sb3_wrappers[0].target}", max_steps)
    if spec.training and spec.collected_in_batches:
        return BatchedVecEnv(env)
    if not spec.training and autoreset_mode_of(env) is AutoresetMode.NEXT_STEP:
        # In play, a reset step does no harm: it has no reward, and is no part of an episode's length.
        return BatchedVecEnv(env, on_host=True, max_steps=max_steps)
    return as_plain_vec_env(env, "this algorithm", max_steps)


def _make_vec(spec: EnvSpec, gym_spec: GymSpec, render_mode: str | None) -> VectorEnv:
    kwargs = thaw(spec.kwargs)
    if render_mode:
        kwargs["render_mode"] = render_mode
    return gym.make_vec(gym_spec, spec.n_envs, vectorization_mode="vector_entry_point", **kwargs)


def _check_settings(spec: EnvSpec, gym_spec: GymSpec) -> None:
    if gym_spec.vector_entry_point is None or gym_spec.additional_wrappers:
        raise InputError("it has no batched form, which --vec-env native and Gymnasium's vector wrappers need")
    if spec.wrappers:
        raise InputError(f"a batched env has no single envs for an env_wrapper; {_vector_form_of(spec.wrappers[0])}")
    for wrapper in filter(_is_gymnasiums, spec.vec_wrappers):
        setting = _SETTING_FOR_WRAPPER.get(wrapper.target.load().__name__)
        if setting:
            raise InputError(f"the state of {wrapper.target} would not be saved with the agent; set {setting}")
    names = [name for name in spec.monitor_kwargs if name != "info_keywords"]
    if names:
        raise InputError(f"of monitor_kwargs, a batched env takes only info_keywords, not {', '.join(names)}")


def _vector_form_of(wrapper: Component) -> str:
    """Say what does the work of a single env's wrapper for a batched env."""
    target = wrapper.target.load()
    name = getattr(target, "__name__", "")
    if getattr(target, "__module__", "").startswith("gymnasium."):
        if name in _SETTING_FOR_WRAPPER:
            return f"in place of {name}, set {_SETTING_FOR_WRAPPER[name]}"
        if hasattr(gym.wrappers.vector, name):
            return f"in place of {name}, give gymnasium.wrappers.vector.{name} as a vec_env_wrapper"
    return f"rewrite {wrapper.target} as a gymnasium.vector.VectorWrapper, and give that as a vec_env_wrapper"


def _is_gymnasiums(wrapper: Component) -> bool:
    target = wrapper.target.load()
    return isinstance(target, type) and issubclass(target, VectorWrapper)
