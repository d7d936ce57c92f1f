"""Carries out `check_env`: prints what an env is like, and what would go wrong in training on it."""

import statistics
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rl_zoo.algorithms.fitting import algorithms_that_fit, fitted_to
from rl_zoo.algorithms.registry import needs_masks
from rl_zoo.config.resolve import resolve, split_off_options
from rl_zoo.config.settings import Setting
from rl_zoo.config.spec import CheckSpec, EnvSpec, RunSpec
from rl_zoo.console import warn
from rl_zoo.envs.action_masks import MaskError
from rl_zoo.envs.batched.building import is_batched
from rl_zoo.envs.catalog import atari_form, find_env, render_modes
from rl_zoo.envs.checking import check_vector_env
from rl_zoo.envs.factory import make_env, make_single_env
from rl_zoo.envs.known_code import is_known_code
from rl_zoo.errors import InputError, describe
from rl_zoo.saving.saved_settings import InstalledCatalog
from rl_zoo.workflows.checking import findings
from rl_zoo.workflows.checking.batch_of_one import BatchOfOne
from rl_zoo.workflows.checking.playthrough import Playthrough, play_through
from rl_zoo.workflows.playing import frames

# Below this, the env takes most of PPO's time, and SAC's fewer steps make up for its dearer updates.
_SLOW_STEPS_PER_SECOND = 1000


def check_env(settings: Sequence[Setting]) -> list[str]:
    """Check the env that a run with `settings` would train on, and return the warnings that were printed.

    What would stop a run is an `InputError`. An exception of the env's own is passed on.
    """
    frames.prepare_to_render()
    run_settings, limits = split_off_options(settings, CheckSpec)
    spec = resolve(run_settings, InstalledCatalog).spec
    env_spec = replace(spec.training_env, n_envs=1, groups=1, training=False)
    _show("Env", spec.env)
    with closing(_make_env_to_play(env_spec, spec.seed)) as env:
        _show_space("Observations", env.observation_space)
        _show_space("Actions", env.action_space)
        try:
            record = play_through(env, spec.seed, limits.steps, limits.timeout)
        except MaskError as error:
            raise InputError(str(error)) from error
        for label, text in _describe_play(record):
            _show(label, text)
        warnings = _find_warnings(env, record, env_spec, spec.seed)

    rendering, rendering_warnings = _try_rendering(env_spec, spec.seed)
    warnings += rendering_warnings
    _show("Rendering", rendering)
    try:
        _show_algorithms(spec, env_spec, record)
    finally:
        for warning in warnings:
            warn(warning)
    if not warnings:
        print("No problems found")
    return warnings


def _show(label: str, text: str) -> None:
    print(f"{label:<14}{text}", flush=True)


def _show_space(label: str, space: spaces.Space) -> None:
    """Print a line for the space, or for each key of a Dict."""
    if not isinstance(space, spaces.Dict):
        _show(label, findings.in_one_line(space))
        return
    for key, subspace in space.items():
        _show(label, f"{key}: {findings.in_one_line(subspace)}")
        label = ""


def _make_env_to_play(spec: EnvSpec, seed: int) -> gym.Env:
    """The env inside its `env_wrapper`s, before anything is normalised or stacked."""
    if not is_batched(spec):
        return make_single_env(spec)
    vector_env = make_env(replace(spec, normalize=None, frame_stack=None), seed)
    return BatchOfOne(vector_env, check_vector_env(vector_env, seed).has_masks)


def _describe_play(record: Playthrough) -> Iterator[tuple[str, str]]:
    if record.has_masks:
        yield "Masks", "yes, and random play kept to them"
    episodes = "no whole episode"
    if record.episode_lengths:
        count = len(record.episode_lengths)
        episodes = (
            f"{count:,} {'episode' if count == 1 else 'episodes'} with a mean length of "
            f"{statistics.mean(record.episode_lengths):,.0f}, {record.n_truncated:,} of them truncated"
        )
    yield "Random play", f"{record.n_steps:,} steps: {episodes}"
    if record.episode_returns:
        returns = np.array(record.episode_returns)
        yield "Random score", f"{returns.mean():.2f} +/- {returns.std():.2f}, which an agent has to beat"
    if record.info_keys:
        yield "Metrics", ", ".join(record.info_keys)
    yield "Speed", f"{_steps_per_second(record):,.0f} steps/s, for one env by itself"


def _steps_per_second(record: Playthrough) -> float:
    return record.n_steps / record.seconds_in_env


def _find_warnings(env: gym.Env, record: Playthrough, spec: EnvSpec, seed: int) -> list[str]:
    if atari_form(find_env(spec.id, spec.packages)):  # Its wrappers carry a game on over resets, by design.
        return []
    faults = [*findings.about_values(record), *findings.about_seeding(env, seed)]
    # The other checkers stop at their first objection, which would be one of these again. They take no batches.
    if not faults and not is_batched(spec):
        faults += findings.from_other_checkers(env)
    time_limit = env.spec.max_episode_steps if env.spec else None
    return [
        *faults,
        *findings.about_scales(record, env.action_space, spec),
        *findings.about_episodes(record, time_limit),
    ]


def _try_rendering(spec: EnvSpec, seed: int) -> tuple[str, list[str]]:
    """Return what the env draws, and a warning if it cannot draw what it says it can."""
    if "rgb_array" not in render_modes(spec.id, spec.packages):
        return "no render mode rgb_array, so no videos", []
    if is_known_code(spec):
        return "rgb_array", []
    try:
        # A fault in these two is not one of rendering.
        without_vector_wrappers = replace(spec, frame_stack=None, normalize=None)
        with closing(make_env(without_vector_wrappers, seed, render_mode="rgb_array")) as env:
            env.reset()
            frames.render_frame(env)
            height, width = np.shape(env.get_images()[0])[:2]  # type: ignore[arg-type]
    except Exception as error:
        return "failed", [f'videos would fail, since render_mode="rgb_array" gave no image: {describe(error)}']
    return f"rgb_array, {width} x {height}", []


def _show_algorithms(spec: RunSpec, env_spec: EnvSpec, record: Playthrough) -> None:
    """Name those that fit. If none does, raise the error that `train` would, which names a wrapper that helps."""
    with closing(make_env(env_spec, spec.seed)) as env:
        names = algorithms_that_fit(spec, env, record.has_masks)
        if not names:
            fitted_to(spec, env)
        is_continuous = isinstance(env.action_space, spaces.Box)
    _show("Algorithms", ", ".join(names))
    masked = [name for name in names if needs_masks(name)]
    if masked:
        _show("Try first", f"{masked[0]}, which follows the masks")
    elif is_continuous and "sac" in names and _steps_per_second(record) < _SLOW_STEPS_PER_SECOND:
        _show("Try first", "sac, which needs fewer steps of a slow env than ppo does")
    elif "ppo" in names:
        _show("Try first", "ppo")
